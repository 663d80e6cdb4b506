"""A search's line of champions on a chain."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import MismatchError
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.extras.chain.contracts import as_word, registry
from mindxtrain_assets.extras.chain.evm import Node
from mindxtrain_assets.provenance.signing.ledger import Ledger

Opened = tuple[Node, Any, str]


def open_research_registry() -> Opened:
    node = Node()
    return node, registry(node, "research"), node.account.address


def anchor_search(home: Path, opened: Opened, name: str, champions: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Sends only those that the chain lacks."""
    (node, contract, researcher), search = opened, digest_json([name, champions[0]["commit"], champions[0]["at"]])
    line = [(as_word(each["commit"]), as_word(each["attempt_diff"]), repr(each["metric"])) for each in champions]
    with node.asking():
        there = [tuple(each[:3]) for each in contract.functions.lineage(researcher, as_word(search)).call()]
    if there != line[: len(there)]:
        raise MismatchError(
            "The chain holds other champions of this search than attempts.jsonl does. Restore that file."
        )
    calls = (contract.functions.record(as_word(search), place, *line[place]) for place in range(len(there), len(line)))
    sent = [node.send(call).transactionHash.to_0x_hex() for call in calls]
    facts = {"chain_id": node.chain_id, "registry": contract.address, "researcher": researcher, "search": search}
    facts |= {"champions": len(line), "transactions": sent}
    if sent:
        Ledger(home).append("anchor", details=facts)
    return facts
