"""Asks an ERC-8004 Validation Registry to have a manifest validated. The validator, not we, gives the response."""

from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.extras.chain.evm import Node

REGISTRY = "MINDXTRAIN_ERC8004_VALIDATION_REGISTRY"


def _function(name: str, takes: list[str], gives: list[str]) -> dict[str, Any]:
    inputs, outputs = ([{"name": "", "type": kind} for kind in kinds] for kinds in (takes, gives))
    mutability = "view" if gives else "nonpayable"
    return {"type": "function", "name": name, "inputs": inputs, "outputs": outputs, "stateMutability": mutability}


_ABI = [
    _function("validationRequest", ["address", "uint256", "string", "bytes32"], []),
    # Its first three results, which every revision of the standard shares.
    _function("getValidationStatus", ["bytes32"], ["address", "uint256", "uint8"]),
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
        self.is_made = self._is_made()

    def _is_made(self) -> bool:
        """A registry takes one request for a manifest, so another agent or validator cannot be asked later."""
        from web3.exceptions import ContractLogicError

        with self.node.asking():
            try:
                validator, agent_id, _ = self.registry.functions.getValidationStatus(self.digest).call()
            except ContractLogicError:  # Some registries revert for an unknown request, and others give zeros.
                return False
        if int(validator, 16) and (validator, agent_id) != (self.validator, self.agent_id):
            raise InputError(
                f"Validation of this manifest was already requested from {validator}, for agent {agent_id}. "
                "A registry takes one request for it: give those two, or use another registry."
            )
        return bool(int(validator, 16))

    def send(self) -> dict[str, Any]:
        """A request that was made earlier has no transaction and no URI: the registry keeps neither."""
        facts = {"registry": self.registry.address, "agent_id": self.agent_id, "validator": self.validator}
        facts["request_hash"] = self.digest.to_0x_hex()
        if self.is_made:
            return facts | {"request_uri": None, "transaction": None}
        call = self.registry.functions.validationRequest(self.validator, self.agent_id, self.uri, self.digest)
        return facts | {"request_uri": self.uri, "transaction": self.node.send(call).transactionHash.to_0x_hex()}
