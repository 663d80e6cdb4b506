"""Our contracts: deploying one, and finding it again."""

from typing import Any, Literal

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.extras.chain.compiled import COMPILED
from mindxtrain_assets.extras.chain.evm import Node

Kind = Literal["receipts", "research", "x402"]
_NAMES = {"receipts": "MindXTrainRegistry", "research": "ResearchRegistry", "x402": "X402Receiver"}
_VARIABLES = {"receipts": "MINDXTRAIN_RECEIPT_REGISTRY", "research": "MINDXTRAIN_RESEARCH_REGISTRY"}


def as_word(digest: str) -> bytes:
    """bytes32, with zeros in front of a shorter digest."""
    return bytes.fromhex(digest.rjust(64, "0"))


def registry(node: Node, kind: Kind) -> Any:
    built = read_json(COMPILED)[_NAMES[kind]]
    return node.contract(_VARIABLES[kind], built["abi"], built["runtime"])


def deploy(kind: Kind, facilitator: str | None = None) -> dict[str, Any]:
    if facilitator and kind != "x402":
        raise InputError("--facilitator is for x402 alone. Leave it out.", 2)
    node, built = Node(), read_json(COMPILED)[_NAMES[kind]]
    arguments = [node.address("--facilitator", facilitator)] if kind == "x402" else []
    mined = node.send(node.web3.eth.contract(abi=built["abi"], bytecode=built["bytecode"]).constructor(*arguments))
    facts = {"contract": _NAMES[kind], "chain_id": node.chain_id, "address": mined.contractAddress}
    return facts | {"variable": _VARIABLES.get(kind), "transaction": mined.transactionHash.to_0x_hex()}
