"""Keeps an artifact whose cache key is unchanged, copies one with that key from another generation, or builds it."""

import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from mindxtrain_assets.core.errors import InputError, MismatchError, StageError
from mindxtrain_assets.core.files import link_or_copy, write_atomic
from mindxtrain_assets.core.hashing import digest_bytes, digest_files
from mindxtrain_assets.core.home import shown
from mindxtrain_assets.core.machine import library_versions, this_machine
from mindxtrain_assets.core.text import some
from mindxtrain_assets.data.parsed import PARSED
from mindxtrain_assets.pipeline.job import Log, Outcome
from mindxtrain_assets.pipeline.run_folder import RunFolder, damage
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import RECORDS, Artifact, digest_of_path
from mindxtrain_assets.provenance.receipt.authorship import is_as_made, note_record
from mindxtrain_assets.provenance.record import CacheKey, Record, read_record
from mindxtrain_assets.recipe.schema import Recipe

Build = Callable[[Path], Outcome]
"""Takes a work folder, and leaves the artifact in its `staging`."""


def _follows(key: CacheKey, stage: Stage | None, recipe: Recipe) -> bool:
    """Whether it was made with the recipe's settings. An earlier version is held only to the keys that it knew."""
    if stage is None:
        return False
    now = stage.settings_in(recipe)
    return now == key.settings if key.stage_version == stage.version else now | key.settings == now


def current(run: RunFolder, asset: str, recipe: Recipe, stages: Mapping[str, Stage]) -> Record:
    """The record of an intact artifact that was made from this recipe and today's inputs, at every depth."""
    record = run.require(asset)
    if not run.is_sealed and not is_as_made(record):
        raise MismatchError(f"The record of {asset} of {run.name} was edited. Materialize {asset} again.")
    waiting, digests = [record], {asset: record.digest}
    while waiting:
        key = waiting.pop().cache_key
        is_stale = not _follows(key, stages.get(key.asset), recipe)
        for source, digest in key.inputs.items():
            if source not in digests and (upstream := run.record(source)):
                digests[source] = upstream.digest
                waiting.append(upstream)
            is_stale |= digests.get(source) != digest
        if is_stale:
            raise InputError(
                f"{key.asset} of {run.name} was made from another recipe or other inputs. "
                f"Materialize {key.asset} and what follows it again."
            )
    return record


def store(run: RunFolder, artifact: Artifact, key: CacheKey, build: Build, log: Log) -> tuple[Record, bool]:
    """Brings the artifact into an unfinished generation. Also says whether it was reused."""
    existing = run.record(artifact.name)
    if existing and existing.key == key.digest and is_as_made(existing) and not damage(run.path, existing):
        return existing, True
    with run.workspace() as work:
        (staging := work / "staging").mkdir()
        found = _copy_equal(run.home, key, artifact, staging)
        record = found or build_record(artifact, key, lambda: build(work), staging)
        if folder := run.set_aside(artifact):
            log(f"the earlier {artifact.name} is now in {shown(folder)}")
            if existing:
                _remember(run.home, existing.key, folder)
        _remember(run.home, record.key, run.path)
        note_record(record)
        run.publish(staging, record)
        shutil.rmtree(run.home / "cache" / "resume" / run.name / artifact.name, ignore_errors=True)
    return record, found is not None


def build_record(artifact: Artifact, key: CacheKey, build: Callable[[], Outcome], staging: Path) -> Record:
    start = time.perf_counter()
    outcome = build()
    if stray := sorted({entry.name for entry in staging.iterdir()} - {*artifact.paths}):
        raise StageError(f"{artifact.name} wrote {some(stray)}. Write in job.output, or declare these as side_files.")
    files = digest_files(staging, *artifact.paths)
    return Record(
        schema_version="1",
        cache_key=key,
        key=key.digest,
        paths=artifact.paths,
        digest=digest_of_path(artifact.path, files),
        files=files,
        summary=outcome.summary,
        notes=tuple(outcome.notes),
        created_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
        seconds=round(time.perf_counter() - start, 2),
        **(outcome.ran_on or {"machine": this_machine(), "libraries": library_versions()}),
    )


def _index(home: Path, key: str) -> Path:
    return home / "cache" / "artifacts" / key


def _remember(home: Path, key: str, folder: Path) -> None:
    place = folder.relative_to(home).as_posix()
    write_atomic(_index(home, key) / f"{digest_bytes(place.encode())[:16]}.txt", place)


def _index_if_lost(home: Path) -> None:
    """A backup leaves the index out, and the cache may be deleted."""
    if not _index(home, "").exists():
        for path in home.glob(f"runs/[!.]*/{RECORDS}/[!.]*.json"):
            with suppress(InputError):
                if record := read_record(folder := path.parent.parent, path.stem):
                    _remember(home, record.cache_key.digest, folder)


def _copy_equal(home: Path, key: CacheKey, artifact: Artifact, staging: Path) -> Record | None:
    """The index is only a hint: a copy counts once its record and its files are checked."""
    _index_if_lost(home)
    for pointer in sorted(_index(home, key.digest).glob("*.txt")):
        folder = home / pointer.read_text(encoding="utf-8")
        try:
            record = read_record(folder, artifact.name)
            if record and record.key == key.digest and record.paths == artifact.paths and is_as_made(record):
                _copy_artifact(folder, staging, artifact)
                if not damage(staging, record):
                    return record
        except (InputError, FileNotFoundError, shutil.Error):
            pass
        shutil.rmtree(staging)
        staging.mkdir()
    return None


def _copy_artifact(source: Path, target: Path, artifact: Artifact) -> None:
    """Sources and their parsed rows stay shared. The rest is copied, so that harm to a generation stays in it."""

    def copy(old: str, new: str) -> None:
        (link_or_copy if Path(old).parent.name in ("sources", PARSED) else shutil.copyfile)(Path(old), Path(new))

    for entry in artifact.paths:
        if (source / entry).is_dir():
            shutil.copytree(source / entry, target / entry, copy_function=copy)
        elif (source / entry).exists():
            shutil.copyfile(source / entry, target / entry)
