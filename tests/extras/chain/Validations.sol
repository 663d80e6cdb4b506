// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.26;

/// Stands in for an ERC-8004 Validation Registry, with the two calls that mindxtrain makes.
contract Validations {
    mapping(bytes32 => address) private validators;

    event ValidationRequest(
        address indexed validatorAddress, uint256 indexed agentId, string requestURI, bytes32 indexed requestHash
    );

    function validationRequest(address validator, uint256 agentId, string calldata uri, bytes32 digest) external {
        require(agentId == 7, "Not authorized");
        require(validators[digest] == address(0), "exists");
        validators[digest] = validator;
        emit ValidationRequest(validator, agentId, uri, digest);
    }

    function getValidationStatus(bytes32 digest)
        external view returns (address, uint256, uint8, bytes32, string memory, uint256)
    {
        require(validators[digest] != address(0), "unknown");
        return (validators[digest], 7, 0, 0, "", block.timestamp);
    }
}
