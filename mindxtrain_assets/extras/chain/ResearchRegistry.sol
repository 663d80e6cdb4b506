// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.26;

/// Each search's line of champions. Only its researcher can extend a line, and no one can change it.
contract ResearchRegistry {
    struct Champion {
        bytes32 commit;
        bytes32 attemptDiff;
        string metric;
        uint64 timestamp;
    }

    mapping(address researcher => mapping(bytes32 search => Champion[])) private lines;

    event ChampionRecorded(address indexed researcher, bytes32 indexed search, uint256 place, bytes32 commit);

    error NotNext(uint256 expected);

    function record(bytes32 search, uint256 place, bytes32 commit, bytes32 attemptDiff, string calldata metric)
        external
    {
        Champion[] storage line = lines[msg.sender][search];
        if (place != line.length) revert NotNext(line.length);
        line.push(Champion(commit, attemptDiff, metric, uint64(block.timestamp)));
        emit ChampionRecorded(msg.sender, search, place, commit);
    }

    function lineage(address researcher, bytes32 search) external view returns (Champion[] memory) {
        return lines[researcher][search];
    }
}
