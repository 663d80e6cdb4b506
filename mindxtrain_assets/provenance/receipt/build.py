"""Builds a manifest from the records in a run folder."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.core.machine import all_package_versions
from mindxtrain_assets.provenance.ancestry import read_parent
from mindxtrain_assets.provenance.artifacts import (
    BASE_MODEL,
    DREAM_SNAPSHOT,
    EVAL_REPORT,
    PARENT,
    RECIPE,
    digest_of_path,
)
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.receipt.manifest import HASHED_PATHS, Digests, Lineage, Manifest
from mindxtrain_assets.provenance.record import Record
from mindxtrain_assets.recipe.load import load_recipe

MOST_LISTED = 500
"""Beyond so many source files, a list of them would be most of what an old generation keeps on disk."""


def recorded_files(records: Mapping[str, Record]) -> dict[str, str]:
    return {name: digest for record in records.values() for name, digest in record.files.items()}


def derived_fields(run: Path, records: Mapping[str, Record]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of the manifest, and of its lineage, that follow from the files and records."""
    meta = load_recipe(RECIPE.under(run)).meta
    pin = read_pin(BASE_MODEL.under(run))
    snapshot = read_json(DREAM_SNAPSHOT.under(run) / "files.json")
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
        "eval_summary": read_json(EVAL_REPORT.under(run) / "report.json")["scores"]["new"],
    }
    lineage = {
        "synthetic": snapshot["synthetic"],
        "sources": snapshot["files"],
        "source_count": len(snapshot["files"]),
        "base_model": pin.model_dump(mode="json"),
        "parent": read_parent(PARENT.under(run)).model_dump(mode="json")["origin"],
        "hardware": machine.model_dump(mode="json"),
    }
    return top, lineage


def build_manifest(run: Path, records: dict[str, Record], git_sha: str) -> Manifest:
    top, lineage = derived_fields(run, records)
    is_listed = lineage["source_count"] <= MOST_LISTED
    del lineage["source_count" if is_listed else "sources"]
    return Manifest(
        schema_version="2" if is_listed else "4",
        created_at=datetime.now(UTC),
        git_sha=git_sha,
        lineage=Lineage(**lineage, packages=all_package_versions(), assets=records),
        **top,
    )
