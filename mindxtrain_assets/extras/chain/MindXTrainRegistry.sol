// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.26;

/// Receipts, each written once. It has no owner, and nothing can change an entry.
contract MindXTrainRegistry {
    struct Receipt {
        bytes32 yamlHash;
        bytes32 datasetCidHash;
        bytes32 checkpointCidHash;
        bytes32 evalReportHash;
        address publisher;
        uint64 timestamp;
    }

    mapping(bytes32 runId => Receipt) private receipts;

    event ReceiptAnchored(bytes32 indexed runId, address indexed publisher, bytes32 checkpointCidHash);

    error ReceiptAlreadyExists(bytes32 runId);

    function anchor(
        bytes32 runId,
        bytes32 yamlHash,
        bytes32 datasetCidHash,
        bytes32 checkpointCidHash,
        bytes32 evalReportHash
    ) external {
        if (exists(runId)) revert ReceiptAlreadyExists(runId);
        receipts[runId] =
            Receipt(yamlHash, datasetCidHash, checkpointCidHash, evalReportHash, msg.sender, uint64(block.timestamp));
        emit ReceiptAnchored(runId, msg.sender, checkpointCidHash);
    }

    function get(bytes32 runId) external view returns (Receipt memory) {
        return receipts[runId];
    }

    function exists(bytes32 runId) public view returns (bool) {
        return receipts[runId].publisher != address(0);
    }
}
