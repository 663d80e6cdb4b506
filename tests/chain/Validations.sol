// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.26;

/// Stands in for an ERC-8004 Validation Registry, with the two calls that mindxtrain makes.
contract Validations {
    mapping(uint256 => bytes32[]) private requests;

    event ValidationRequest(
        address indexed validatorAddress, uint256 indexed agentId, string requestURI, bytes32 indexed requestHash
    );

    function validationRequest(address validator, uint256 agentId, string calldata uri, bytes32 digest) external {
        require(agentId == 7, "Not authorized");
        requests[agentId].push(digest);
        emit ValidationRequest(validator, agentId, uri, digest);
    }

    function getAgentValidations(uint256 agentId) external view returns (bytes32[] memory) {
        return requests[agentId];
    }
}
