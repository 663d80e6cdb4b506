"""Trains a generation again from its stored inputs, beside it, and compares the digests."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import compare_files
from mindxtrain_assets.core.machine import library_versions, this_machine
from mindxtrain_assets.lineage.job import Job, Log, Outcome
from mindxtrain_assets.lineage.record import Record
from mindxtrain_assets.lineage.roots import read_pin
from mindxtrain_assets.promotion.parentage import parent_checkpoint
from mindxtrain_assets.recipe.schema import differing_keys
from mindxtrain_assets.resources.dbt import corpus_dbt
from mindxtrain_assets.resources.executor import ExecutorResource
from mindxtrain_assets.resources.hub import HubResource
from mindxtrain_assets.resources.run_folder import RunFolder
from mindxtrain_assets.resources.store import StoreResource, build_record

_FROM_SOURCES = ("dream_snapshot", "corpus_tables", "dream_corpus", "packed_shards", "checkpoint")
_TAKEN_AS_STORED = ("base_model", "tombstones", "parent", "autotune_plan")


def _stages(run: RunFolder, files: list[dict[str, Any]]) -> tuple[str, ...]:
    if all((run.of("dream_snapshot") / "sources" / file["blake3"]).exists() for file in files):
        return _FROM_SOURCES
    if all((run.path / name).exists() for name in run.require("packed_shards").files):
        return ("checkpoint",)
    raise InputError(f"A purge has erased rows that {run.name} was made from, so it cannot be trained again.")


def _what_changed(record: Record) -> list[str]:
    then, now = record.machine.traits | record.libraries, this_machine().traits | library_versions()
    return [f"{key} was {then.get(key)} and is {now.get(key)}" for key in differing_keys(then, now)]


def reproduce(run: RunFolder, log: Log) -> dict[str, Any]:
    with run.locked(log), run.workspace() as work:
        run.verified()
        recipe, store, compared = run.recipe(), StoreResource(home=str(run.home)), {}
        if recipe.train.import_checkpoint:
            raise InputError(f"The checkpoint of {run.name} was imported, so there is no training to repeat.")
        files = read_json(run.of("dream_snapshot") / "files.json")["files"]
        stages = _stages(run, files)
        given = {
            "files": files,
            "blobs": str(run.of("dream_snapshot") / "sources"),
            "parent_checkpoint": parent_checkpoint(run),
            "model_dir": str(HubResource().locate(recipe.model, read_pin(run.of("base_model")))),
        }
        (again := work / "run").mkdir()
        for asset in _TAKEN_AS_STORED:
            shutil.copyfile(run.of(asset), again / run.of(asset).name)
        if "packed_shards" not in stages:
            shutil.copytree(run.of("packed_shards"), again / run.of("packed_shards").name)
        for asset in stages:
            log(f"making {asset} again")
            stored = run.require(asset)
            job = replace(store.job(recipe, stored.cause, again, work / asset, log, given), cache=work / "cache")
            build: Callable[[Job], Outcome] = corpus_dbt().build if asset == "corpus_tables" else ExecutorResource().run
            made = build_record(job, build)
            for entry in job.staging.iterdir():
                entry.rename(Path(again, entry.name))
            differing = sorted(name for names in compare_files(stored.files, made.files).values() for name in names)
            compared[asset] = {"stored": stored.digest, "again": made.digest, "differing_files": differing}
    return {
        "generation": run.name,
        "identical": not any(each["differing_files"] for each in compared.values()),
        "assets": compared,
        "environment_changes": _what_changed(stored),
    }
