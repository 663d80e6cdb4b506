"""Trains a generation again from its stored inputs, beside it, and compares the digests."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.hashing import compare_files
from mindxtrain_assets.core.home import is_writable
from mindxtrain_assets.pipeline.hub import HubResource
from mindxtrain_assets.pipeline.job import Job, Log, Outcome
from mindxtrain_assets.pipeline.parentage import parent_checkpoint
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.stages import STAGES
from mindxtrain_assets.pipeline.store import StoreResource, build_record
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.record import Record
from mindxtrain_assets.recipe.schema import differing_keys
from mindxtrain_assets.resources.executor import ExecutorResource
from mindxtrain_assets.stages.corpus_tables.dbt import DBT_PROJECT, CorpusDbt, project_digest
from mindxtrain_assets.stages.dream_snapshot.build import FILES
from mindxtrain_assets.stages.dream_snapshot.carried import CARRIED

_FROM_SOURCES = ("dream_snapshot", "corpus_tables", "dream_corpus", "packed_shards", "checkpoint")
_TAKEN_AS_STORED = ("base_model", "tombstones", "parent", "curation", "autotune_plan")


def _is_of_this_release(run: RunFolder) -> bool:
    causes = [record.cause for asset in _FROM_SOURCES if (record := run.record(asset))]
    return all(
        cause.is_of_this_release and cause.outside.get(DBT_PROJECT) in (None, project_digest()) for cause in causes
    )


def _stages(run: RunFolder, files: list[dict[str, Any]], is_current: bool) -> tuple[str, ...]:
    """An earlier release may have read the same sources otherwise, so its shards are the better start."""
    has_sources = all((run.of("dream_snapshot") / "sources" / file["blake3"]).exists() for file in files)
    has_shards = all((run.path / name).exists() for name in run.require("packed_shards").files)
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


def reproduce(run: RunFolder, log: Log) -> dict[str, Any]:
    with _workspace(run, log) as work:
        run.verified()
        recipe, store, compared = run.recipe(), StoreResource(home=str(run.home)), {}
        if recipe.train.import_checkpoint:
            raise InputError(f"The checkpoint of {run.name} was imported, so there is no training to repeat.")
        listing, is_current = read_json(run.of("dream_snapshot") / FILES), _is_of_this_release(run)
        stages = _stages(run, listing["files"], is_current)
        given = {
            "files": listing["files"],
            "origin": listing.get("origin"),
            "blobs": str(run.of("dream_snapshot") / "sources"),
            "carried": str(run.of("dream_snapshot") / CARRIED),
            "parent_checkpoint": parent_checkpoint(run),
            "model_dir": str(HubResource().locate(recipe.model, read_pin(run.of("base_model")))),
        }
        executor = ExecutorResource.from_environment()
        (again := work / "run").mkdir()
        write_json(again / run.of("curation").name, {"excluded": []})  # For a generation that has none.
        for asset in filter(run.record, _TAKEN_AS_STORED):
            shutil.copyfile(run.of(asset), again / run.of(asset).name)
        if "packed_shards" not in stages:
            shutil.copytree(run.of("packed_shards"), again / run.of("packed_shards").name)
        for asset in stages:
            log(f"making {asset} again")
            stored = run.require(asset)
            inputs = dict.fromkeys(STAGES[asset].inputs, "") | stored.cause.inputs
            cause = stored.cause.model_copy(update={"inputs": inputs})
            job = replace(store.job(recipe, cause, again, work / asset, log, given), cache=work / "cache")
            build: Callable[[Job], Outcome] = CorpusDbt().build if asset == "corpus_tables" else executor.run
            made = build_record(job, build)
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
