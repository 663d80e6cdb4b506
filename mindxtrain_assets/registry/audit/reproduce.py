"""Trains a generation again from its stored inputs, beside it, and compares the digests."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.hashing import compare_files
from mindxtrain_assets.core.home import is_writable
from mindxtrain_assets.core.packs import is_stored, read_stored
from mindxtrain_assets.data.bundles import blob_names
from mindxtrain_assets.data.parsed import FILES
from mindxtrain_assets.pipeline.executor import Executor
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.pipeline.job import Log, job_for
from mindxtrain_assets.pipeline.parentage import parent_checkpoint
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.store import build_record
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.record import Record
from mindxtrain_assets.recipe.schema import differing_keys
from mindxtrain_assets.stages.catalog import STAGES
from mindxtrain_assets.stages.checkpoint.fetch import Start
from mindxtrain_assets.stages.corpus_tables.dbt import DBT_PROJECT, project_digest
from mindxtrain_assets.stages.dream_snapshot.carried import CARRIED
from mindxtrain_assets.stages.dream_snapshot.fetch import SourceFiles

_FROM_SOURCES = ("dream_snapshot", "corpus_tables", "dream_corpus", "packed_shards", "checkpoint")
_TAKEN_AS_STORED = ("base_model", "tombstones", "parent", "curation", "autotune_plan")


def _is_of_this_release(run: RunFolder) -> bool:
    keys = [record.cache_key for asset in _FROM_SOURCES if (record := run.record(asset))]
    has_same_sql = all(key.external_digests.get(DBT_PROJECT) in (None, project_digest()) for key in keys)
    return has_same_sql and all(key.stage_version == STAGES[key.asset].version for key in keys)


def _stages(run: RunFolder, files: list[dict[str, Any]], is_current: bool) -> tuple[str, ...]:
    """An earlier release may have read the same sources otherwise, so its shards are the better start."""
    has_sources = blob_names(run.of("dream_snapshot") / "sources").keys() >= {file["blake3"] for file in files}
    has_shards = all(is_stored(run.path / name) for name in run.require("packed_shards").files)
    if has_sources and (is_current or not has_shards):
        return _FROM_SOURCES
    if has_shards:
        return ("checkpoint",)
    raise InputError(f"A purge has erased rows that {run.name} was made from, so it cannot be trained again.")


def _what_changed(stored: Record, made: Record) -> list[str]:
    then, now = (record.machine.traits | record.libraries for record in (stored, made))
    return [f"{key} was {then.get(key)} and is {now.get(key)}" for key in differing_keys(then, now)]


@contextmanager
def _workspace(run: RunFolder, log: Log) -> Iterator[Path]:
    """An auditor's copy of a home may be read-only."""
    if is_writable(run.home):
        with run.locked(log), run.workspace() as work:
            yield work
    else:
        with TemporaryDirectory() as work_elsewhere:
            yield Path(work_elsewhere)


def _external_inputs(run: RunFolder, listing: dict[str, Any]) -> dict[str, Any]:
    """What each stage once fetched, from the generation's own files."""
    snapshot = run.of("dream_snapshot")
    sources = SourceFiles(
        described=str(snapshot),
        files=listing["files"],
        folder=snapshot / "sources",
        names=blob_names(snapshot / "sources"),
        origin=listing.get("origin"),
        carried=snapshot / CARRIED,
    )
    return {"dream_snapshot": sources, "checkpoint": Start(parent_checkpoint=parent_checkpoint(run))}


def reproduce(run: RunFolder, executor: Executor, log: Log) -> dict[str, Any]:
    with _workspace(run, log) as work:
        run.verified()
        recipe, compared = run.recipe(), {}
        if recipe.train.import_checkpoint:
            raise InputError(f"The checkpoint of {run.name} was imported, so there is no training to repeat.")
        listing, is_current = read_json(run.of("dream_snapshot") / FILES), _is_of_this_release(run)
        stages = _stages(run, listing["files"], is_current)
        external = _external_inputs(run, listing)
        base = Hub().locate(recipe.model, read_pin(run.of("base_model")))
        (again := work / "run").mkdir()
        write_json(again / run.of("curation").name, {"excluded": []})  # For a generation that has none.
        for asset in filter(run.record, _TAKEN_AS_STORED):
            (again / run.of(asset).name).write_bytes(read_stored(run.of(asset)))
        if "packed_shards" not in stages:
            shutil.copytree(run.of("packed_shards"), again / run.of("packed_shards").name)
        for asset in stages:
            log(f"making {asset} again")
            stage, stored = STAGES[asset], run.require(asset)
            inputs = {artifact.name: "" for artifact in stage.inputs} | stored.cache_key.inputs
            key = stored.cache_key.model_copy(update={"inputs": inputs})
            given = {"external": external.get(asset), "base_folder": base}
            job = job_for(stage, key, recipe, again, work / asset, work / "cache", log, **given)
            made = build_record(stage.output, key, partial(executor.run, stage, job, run), job.staging)
            for entry in job.staging.iterdir():
                entry.rename(Path(again, entry.name))
            differing = sorted(name for names in compare_files(stored.files, made.files).values() for name in names)
            if is_current or asset == "checkpoint":
                compared[asset] = {"stored": stored.digest, "again": made.digest, "differing_files": differing}
    return {
        "generation": run.name,
        "identical": not any(each["differing_files"] for each in compared.values()),
        "assets": compared,
        "environment_changes": _what_changed(stored, made),
    }
