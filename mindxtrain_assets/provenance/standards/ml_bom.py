"""A CycloneDX 1.7 bill of materials for a model. It may be published, so it names no source file, agent or machine."""

import uuid
from typing import Any

from mindxtrain_assets.core.files import to_json
from mindxtrain_assets.provenance.receipt.manifest import Manifest
from mindxtrain_assets.provenance.receipt.published import public_base

ML_BOM = "bom.cdx.json"
_MODEL = "machine-learning-model"
Component = dict[str, Any]


def _component(reference: str, kind: str, name: str, digest: str = "", version: str | None = None) -> Component:
    known = {"version": version, "hashes": digest and [{"alg": "BLAKE3", "content": digest}]}
    return {"type": kind, "bom-ref": reference, "name": name} | {key: value for key, value in known.items() if value}


def _made_from(manifest: Manifest) -> list[Component]:
    """A run of 1.x recorded only the name of its base."""
    if (lineage := manifest.lineage) is None:
        return [_component("base-model", _MODEL, public_base(manifest))]
    pin, parent = lineage.base_model, lineage.parent
    parts = [_component("base-model", _MODEL, public_base(manifest), pin.digest, pin.revision)]
    parts += [_component("parent", _MODEL, "the checkpoint that it continues", parent.checkpoint)] if parent else []
    rows = _component("rows", "data", "training rows", manifest.blake3.dataset)
    parts.append(rows | {"data": [{"type": "dataset", "name": "training rows, as packed shards"}]})
    for name, version in sorted(lineage.assets["checkpoint"].libraries.items()):
        parts.append(_component(f"library-{name}", "library", name, version=version))
    return parts


def ml_bom(manifest: Manifest, manifest_digest: str) -> str:
    """The same manifest gives the same text."""
    parts = _made_from(manifest)
    scores = [{"type": name, "value": repr(value)} for name, value in manifest.eval_summary.items()]
    card = {
        "modelParameters": {"task": "text-generation", "datasets": [{"ref": "rows"}] if manifest.lineage else []},
        "quantitativeAnalysis": {"performanceMetrics": scores},
    }
    model = _component("model", _MODEL, manifest.run_id, manifest.blake3.checkpoint, manifest_digest[:16]) | {
        "supplier": {"name": manifest.owner},
        "modelCard": card,
        "properties": [{"name": "mindxtrain:manifest:blake3", "value": manifest_digest}],
    }
    made_at = {"timestamp": when.isoformat()} if (when := manifest.created_at) and when.tzinfo else {}
    bom = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.7",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, f"urn:mindxtrain:{manifest_digest}").urn,
        "version": 1,
        "metadata": made_at | {"component": model},
        "components": parts,
        "dependencies": [{"ref": "model", "dependsOn": [part["bom-ref"] for part in parts]}],
    }
    return to_json(bom) + "\n"
