"""A receipt on a chain. Its id there is the manifest's digest, so a name cannot be taken and no field can change."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.hashing import digest_file
from mindxtrain_assets.extras.chain import erc8004
from mindxtrain_assets.extras.chain.contracts import as_word, registry
from mindxtrain_assets.extras.chain.evm import Node
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.run_folder import find_generation
from mindxtrain_assets.provenance.artifacts import MANIFEST
from mindxtrain_assets.provenance.receipt.manifest import Manifest
from mindxtrain_assets.provenance.receipt.published import public_manifest
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.release.admission import admit_receipt
from mindxtrain_assets.release.candidate import champion_of

PUBLISHER = "MINDXTRAIN_CHAIN_PUBLISHER"


def _hashes(manifest: Manifest) -> list[bytes]:
    digests = manifest.blake3
    return list(map(as_word, (digests.config_yaml, digests.dataset, digests.checkpoint, digests.eval_json)))


def _entry(node: Node, contract: Any, path: Path, manifest: Manifest) -> dict[str, Any] | None:
    identifier = manifest.public.run_manifest if manifest.public else digest_file(path)
    with node.asking():
        *hashes, publisher, seconds = contract.functions.get(as_word(identifier)).call()
    if not seconds:
        return None
    facts = {"chain_id": node.chain_id, "registry": contract.address, "id": identifier, "publisher": publisher}
    return facts | {"at": datetime.fromtimestamp(seconds, UTC).isoformat(), "matches": hashes == _hashes(manifest)}


def check_anchor(path: Path, manifest: Manifest) -> tuple[dict[str, Any] | None, list[str]]:
    """What the chain holds, and what is wrong with it. It needs no key."""
    node = Node()
    expected = node.address(PUBLISHER, os.environ[PUBLISHER]) if os.environ.get(PUBLISHER) else None
    if (entry := _entry(node, registry(node, "receipts"), path, manifest)) is None:
        return None, [f"on chain: this manifest is not anchored on chain {node.chain_id}"]
    problems = [] if entry["matches"] else ["on chain: its entry holds other digests"]
    if expected not in (None, entry["publisher"]):
        problems.append(f"on chain: {entry['publisher']} anchored it, not {expected}")
    return entry, problems


def anchor(
    home: Path, log: Log, generation: str = "", agent_id: int = -1, validator: str = "", uri: str = ""
) -> dict[str, Any]:
    """Anchors a receipt, by default the champion's. agent_id, validator and uri also ask for ERC-8004 validation."""
    if (is_attested := any(given := (agent_id >= 0, validator, uri))) and not all(given):
        raise InputError("An ERC-8004 request needs --agent-id, --validator and --uri. Give all three.", 2)
    run = find_generation(home, generation) if generation else champion_of(home)
    manifest, path = admit_receipt(run), run.path / MANIFEST
    contract = registry(node := Node(), "receipts")
    published = public_manifest(path, manifest).encode()
    request = erc8004.Request(node, published, agent_id, validator, uri) if is_attested else None
    transaction = None
    if _entry(node, contract, path, manifest) is None:
        log(f"anchoring {run.name} on chain {node.chain_id}, from {node.account.address}")
        mined = node.send(contract.functions.anchor(as_word(run.manifest_digest), *_hashes(manifest)))
        transaction = mined.transactionHash.to_0x_hex()
    entry = _entry(node, contract, path, manifest)
    if not (entry and entry["matches"]):
        raise MismatchError(
            f"The registry holds no entry of {run.name}, or one with other digests. Use another registry."
        )
    if transaction:
        Ledger(home).append("anchor", generation=run.name, details=entry | {"transaction": transaction})
    attested = request and request.send()
    if attested and attested["transaction"]:
        Ledger(home).append("anchor", generation=run.name, details={"chain_id": node.chain_id, "erc8004": attested})
    return {"generation": run.name, "transaction": transaction, "erc8004": attested} | entry
