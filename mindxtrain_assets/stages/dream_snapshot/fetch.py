"""Brings the source files into the home's `sources/`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, MindxtrainError
from mindxtrain_assets.core.extras import require
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.user_code import code_digests
from mindxtrain_assets.data.bundles import blob_names
from mindxtrain_assets.data.gather import check_source, gather, golden_files
from mindxtrain_assets.data.parsed import FILES
from mindxtrain_assets.data.reading.subjects import subjects_among
from mindxtrain_assets.data.sources import GOLDEN_PREFIX, SourceFile, asked_for, check_readable
from mindxtrain_assets.data.transforms import KEY, Transforms
from mindxtrain_assets.pipeline import shared_files
from mindxtrain_assets.pipeline.context import Context, External
from mindxtrain_assets.pipeline.display import Metadata, Page
from mindxtrain_assets.pipeline.parentage import carried_from
from mindxtrain_assets.pipeline.places import remember
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.stage import Stored
from mindxtrain_assets.provenance.ancestry import read_tombstones
from mindxtrain_assets.recipe.confined import copy_inside
from mindxtrain_assets.stages.dream_snapshot.redacted_copies import redacted_copy


class SourceFiles(Frozen):
    described: str
    files: list[dict[str, Any]]
    folder: Path
    names: dict[str, str]
    """For each of their digests, the file or bundle in `folder` that has it."""
    origin: dict[str, Any] | None
    """What was downloaded."""
    carried_from: dict[str, Path] = {}  # noqa: RUF012  (Pydantic copies it)
    """The generations whose rows may be carried over."""
    carried: Path | None = None
    """In their place, for `reproduce`: the rows that were carried."""


def preflight(context: Context) -> None:
    check_source(context.recipe.data)
    if context.recipe.data.fields.redact:
        require("redact", "data.fields.redact")
    Transforms(context.recipe.data.transforms)
    if golden := context.recipe.eval.golden:
        golden_files(context.recipe.data, golden)


def _ingest(context: Context, files: list[SourceFile], work: Path) -> tuple[list[dict[str, Any]], dict[str, str]]:
    if context.roots is not None:
        context.check_confined()
        for file in files:
            check_readable(file.path)
        allowed = [*context.roots, work.resolve()]
        files = [replace(f, path=copy_inside(f.path, work / f"{n}.inside", allowed)) for n, f in enumerate(files)]
    if (fields := context.recipe.data.fields).redact:
        subjects = subjects_among(read_tombstones(context.run.of("tombstones")).row_ids)
        files = [redacted_copy(file, fields, subjects, context.run.home / "cache") for file in files]
    return shared_files.ingest(context.run.home, files, work)


def _store_sources(context: Context) -> tuple[list[dict[str, Any]], dict[str, str], dict[str, Any] | None]:
    """What this generation has downloaded is not downloaded again."""
    run, data = context.run, context.recipe.data
    earlier: dict[str, Any] = {}
    names: dict[str, str] = {}
    if data.is_remote:
        with suppress(MindxtrainError):
            earlier = read_json(run.checked("dream_snapshot", f"snapshot/{FILES}"))
            names = blob_names(run.checked("dream_snapshot", "snapshot/sources"))
    origin = earlier.get("origin")
    is_pinned = origin and origin["pinned_to"] and origin["asked"] == asked_for(data)
    has_all = is_pinned and all(file["blake3"] in names for file in earlier["files"])
    if has_all and all(shared_files.holds(run.home, name) for name in set(names.values())):
        files = [file for file in earlier["files"] if not file["file"].startswith(GOLDEN_PREFIX)]
        return files, {file["blake3"]: names[file["blake3"]] for file in files}, origin
    if data.is_remote:
        context.log(f"downloading {data.described}")
    with run.workspace() as work:
        gathered = gather(data, work, origin)
        for note in gathered.notes:
            context.warn(note)
        return *_ingest(context, gathered.files, work), gathered.origin


def fetch(context: Context) -> External[SourceFiles]:
    run, data = context.run, context.recipe.data
    code = code_digests(data.transforms, KEY)
    if run.is_sealed and data.is_remote:
        return External(run.require("dream_snapshot").cache_key.external_digests | code)
    if not run.is_sealed:
        if Registry(run.home).read().purged - set(read_tombstones(run.of("tombstones")).purged):
            raise InputError(f"A row was purged after {run.name} began. Materialize tombstones again.")
        if data.path and not Path(data.path).expanduser().is_absolute():
            remember(run.home, run.require("recipe").digest, Path.cwd())  # `status` looks for the source from there.
    context.cleanup.enter_context(shared_files.storing(run.home))
    files, names, origin = _store_sources(context)
    if golden := context.recipe.eval.golden:
        with run.workspace() as work:
            more_files, more_names = _ingest(context, golden_files(data, golden), work)
        files, names = files + more_files, more_names | names

    def load() -> SourceFiles:
        folder, givers = run.home / "sources", carried_from(run)
        return SourceFiles(
            described=data.described, files=files, folder=folder, names=names, origin=origin, carried_from=givers
        )

    digests = {"the source files": digest_json(files)} | ({"the origin": digest_json(origin)} if origin else {})
    return External(digests | code, load)


def describe(_: Stored) -> Metadata:
    return {"each file, and those not read": Page("sources")}
