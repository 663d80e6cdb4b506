"""Asks an ERC-8004 Validation Registry to have a manifest validated. The validator, not we, gives the response."""

from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.resources.evm import Node

REGISTRY = "MINDXTRAIN_ERC8004_VALIDATION_REGISTRY"


def _function(name: str, takes: list[str], gives: list[str]) -> dict[str, Any]:
    inputs, outputs = ([{"name": "", "type": kind} for kind in kinds] for kinds in (takes, gives))
    mutability = "view" if gives else "nonpayable"
    return {"type": "function", "name": name, "inputs": inputs, "outputs": outputs, "stateMutability": mutability}


_ABI = [
    _function("validationRequest", ["address", "uint256", "string", "bytes32"], []),
    _function("getAgentValidations", ["uint256"], ["bytes32[]"]),
]


class Request:
    """`uri` is where the validator finds the manifest. The standard commits to that with Keccak-256."""

    def __init__(self, node: Node, manifest: bytes, agent_id: int, validator: str, uri: str) -> None:
        if redact(uri) != uri or "://" not in uri:
            raise InputError(
                "--uri goes on the chain for good. Give the manifest's public address, with no credential."
            )
        self.node, self.agent_id, self.uri, self.digest = node, agent_id, uri, node.web3.keccak(manifest)
        self.validator, self.registry = node.address("--validator", validator), node.contract(REGISTRY, _ABI)

    def send(self) -> dict[str, Any]:
        functions, transaction = self.registry.functions, None
        with self.node.asking():
            if self.digest not in functions.getAgentValidations(self.agent_id).call():
                mined = self.node.send(
                    functions.validationRequest(self.validator, self.agent_id, self.uri, self.digest)
                )
                transaction = mined.transactionHash.to_0x_hex()
        facts = {"registry": self.registry.address, "agent_id": self.agent_id, "validator": self.validator}
        return facts | {"request_uri": self.uri, "request_hash": self.digest.to_0x_hex(), "transaction": transaction}
