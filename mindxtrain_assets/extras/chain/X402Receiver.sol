// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.26;

/// Settlements that one fixed facilitator vouches for. It holds no funds.
contract X402Receiver {
    address public immutable facilitator;
    mapping(bytes32 invoiceId => bool) public seen;
    mapping(bytes32 settlementProof => bool) public spent;

    event PaymentValidated(bytes32 indexed invoiceId, bytes32 settlementProof, address indexed payer, uint256 amount);

    error NotFacilitator();
    error AlreadySeen();

    constructor(address fixedFacilitator) {
        if (fixedFacilitator == address(0)) revert NotFacilitator();
        facilitator = fixedFacilitator;
    }

    function recordSettlement(bytes32 invoiceId, bytes32 settlementProof, address payer, uint256 amount) external {
        if (msg.sender != facilitator) revert NotFacilitator();
        if (seen[invoiceId] || spent[settlementProof]) revert AlreadySeen();
        seen[invoiceId] = true;
        spent[settlementProof] = true;
        emit PaymentValidated(invoiceId, settlementProof, payer, amount);
    }
}
