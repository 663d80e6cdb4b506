"""Builds a manifest from the records in a run folder."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.core.machine import all_package_versions
from mindxtrain_assets.metrics.report import REPORT
from mindxtrain_assets.pipeline.stages import STAGES, digest_of_path
from mindxtrain_assets.provenance.ancestry import read_parent
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.receipt.manifest import HASHED_PATHS, Digests, Lineage, Manifest
from mindxtrain_assets.provenance.record import Record
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.stages.dream_snapshot.build import FILES


def recorded_files(records: Mapping[str, Record]) -> dict[str, str]:
    return {name: digest for record in records.values() for name, digest in record.files.items()}


def derived_fields(run: Path, records: Mapping[str, Record]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of the manifest, and of its lineage, that follow from the files and records."""
    meta = load_recipe(run / STAGES["recipe"].paths[0]).meta
    pin = read_pin(run / STAGES["base_model"].paths[0])
    snapshot = read_json(run / STAGES["dream_snapshot"].paths[0] / FILES)
    machine = records["checkpoint"].machine
    files = recorded_files(records)
    digests = {key: digest_of_path(path, files) for key, path in HASHED_PATHS.items()}
    edit = meta.attempt_diff and digest_bytes(meta.attempt_diff.encode())
    top = {
        "run_id": meta.run_name,
        "owner": meta.project,
        "base_model": pin.name,
        "rocm_version": machine.rocm_version,
        "gfx_arch": machine.gpu_arch,
        "blake3": Digests(**digests, attempt_diff=edit).model_dump(),
        "eval_summary": read_json(run / STAGES["eval_report"].paths[0] / REPORT)["scores"]["new"],
    }
    lineage = {
        "synthetic": snapshot["synthetic"],
        "sources": snapshot["files"],
        "base_model": pin.model_dump(mode="json"),
        "parent": read_parent(run / STAGES["parent"].paths[0]).model_dump(mode="json")["origin"],
        "hardware": machine.model_dump(mode="json"),
    }
    return top, lineage


def build_manifest(run: Path, records: dict[str, Record], git_sha: str) -> Manifest:
    top, lineage = derived_fields(run, records)
    return Manifest(
        schema_version="2",
        created_at=datetime.now(UTC),
        git_sha=git_sha,
        lineage=Lineage(**lineage, packages=all_package_versions(), assets=records),
        **top,
    )
