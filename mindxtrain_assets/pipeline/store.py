"""The store: generations, the source files they share, and reuse of artifacts by their cause."""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from dagster import ConfigurableResource, InitResourceContext

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import link_or_copy, write_atomic
from mindxtrain_assets.core.hashing import copy_read_only, digest_bytes, digest_file, digest_files
from mindxtrain_assets.core.home import shown
from mindxtrain_assets.core.machine import library_versions, this_machine
from mindxtrain_assets.core.text import some
from mindxtrain_assets.data.parsed import PARSED
from mindxtrain_assets.data.sources import SourceFile, check_readable
from mindxtrain_assets.pipeline import shared_files
from mindxtrain_assets.pipeline.job import Job, Log, Outcome
from mindxtrain_assets.pipeline.run_folder import RunFolder, damage
from mindxtrain_assets.pipeline.stages import STAGES, digest_of_path
from mindxtrain_assets.provenance.receipt.authorship import is_as_made, note_record
from mindxtrain_assets.provenance.record import Cause, Record, read_record
from mindxtrain_assets.recipe.schema import Recipe, differing_keys
from mindxtrain_assets.resources.liveness import alive


@dataclass(frozen=True)
class Materialized:
    record: Record
    reused: bool


class StoreResource(ConfigurableResource):
    """Keeps generations under `home`."""

    home: str

    @contextmanager
    def yield_for_execution(self, context: InitResourceContext) -> Iterator[Self]:
        with alive(Path(self.home), context.run.run_id) if context.run else nullcontext():
            yield self

    def generation(self, name: str) -> RunFolder:
        return RunFolder(Path(self.home), name)

    @property
    def blobs(self) -> Path:
        return Path(self.home, "sources")

    def ingest(self, files: Iterable[SourceFile], scratch: Path) -> list[dict[str, Any]]:
        """Stores each file once, by content. mindX writes in place, so the digest is that of the copy.

        Nothing is flushed here: a stored file is hashed before each use, and flushed with the snapshot that links it.
        """
        blobs, copy, listing = str(self.blobs), str(scratch / "incoming"), []
        self.blobs.mkdir(parents=True, exist_ok=True)
        for file in files:
            check_readable(file.path)
            if not self.holds(digest := digest_file(file.path)):
                digest = copy_read_only(file.path, copy)
                os.replace(copy, f"{blobs}/{digest}")  # noqa: PTH105  (a Path for each file would double the time)
            size = os.stat(f"{blobs}/{digest}").st_size  # noqa: PTH116
            listing.append({"file": file.name, "agent": file.agent, "blake3": digest, "bytes": size})
        return listing

    def holds(self, digest: str) -> bool:
        try:
            return digest_file(f"{self.home}/sources/{digest}") == digest
        except FileNotFoundError:
            return False

    @contextmanager
    def storing_sources(self) -> Iterator[None]:
        """Removes what no snapshot took in the end: the files of a run that stopped, and those with a purged row."""
        with shared_files.locked(home := Path(self.home)):
            before = set(self.blobs.glob("*"))
            try:
                yield
            finally:
                for path in shared_files.unused_sources(home, [new.name for new in set(self.blobs.glob("*")) - before]):
                    path.unlink()

    def materialize(
        self,
        run: RunFolder,
        asset: str,
        recipe: Recipe,
        build: Callable[[Job], Outcome],
        log: Log,
        outside: dict[str, str] | None = None,
        given: dict[str, Any] | None = None,
    ) -> Materialized:
        """Keeps the artifact in place, copies it from a generation with the same cause, or builds it."""
        if run.is_sealed:
            # The recipe asset refuses other settings. Versions are not compared: a later release leaves it as it is.
            record = run.require(asset)
            if changed := differing_keys(record.cause.outside, outside or {}):
                raise run.refusal(some(changed))
            return Materialized(record, reused=True)
        stage = STAGES[asset]
        inputs = {source: run.current(source, recipe).digest for source in stage.inputs}
        cause = Cause(
            asset=asset,
            stage_version=stage.version,
            settings=stage.settings(recipe),
            inputs=inputs,
            outside=outside or {},
        )
        existing = run.record(asset)
        if existing and existing.key == cause.key and is_as_made(existing) and not damage(run.path, existing):
            return Materialized(existing, reused=True)

        with run.workspace() as work:
            job = self.job(recipe, cause, run.path, work, log, given)
            found = self._copy_equal(cause, job.staging)
            record = found or build_record(job, build)
            if folder := run.set_aside(asset):
                log(f"the earlier {asset} is now in {shown(folder)}")
                if existing:
                    self._remember(existing.key, folder)
            self._remember(record.key, run.path)
            note_record(record)
            run.publish(job.staging, record)
            shutil.rmtree(job.resume.parent, ignore_errors=True)
        return Materialized(record, reused=found is not None)

    def job(self, recipe: Recipe, cause: Cause, run: Path, work: Path, log: Log, given: dict[str, Any] | None) -> Job:
        job = Job(recipe, cause, run, work / "staging", work / "scratch", Path(self.home, "cache"), log, given or {})
        job.staging.mkdir(parents=True)
        job.scratch.mkdir()
        return job

    def _index(self, key: str) -> Path:
        return Path(self.home, "cache", "artifacts", key)

    def _remember(self, key: str, folder: Path) -> None:
        place = folder.relative_to(self.home).as_posix()
        write_atomic(self._index(key) / f"{digest_bytes(place.encode())[:16]}.txt", place)

    def _copy_equal(self, cause: Cause, staging: Path) -> Record | None:
        """The index is only a hint: a copy counts once its record and its files are checked."""
        for pointer in sorted(self._index(cause.key).glob("*.txt")):
            folder = Path(self.home, pointer.read_text(encoding="utf-8"))
            try:
                record = read_record(folder, cause.asset)
                if record and record.key == cause.key and is_as_made(record):
                    _copy_artifact(folder, staging, STAGES[cause.asset].paths)
                    if not damage(staging, record):
                        return record
            except (InputError, FileNotFoundError, shutil.Error):
                pass
            shutil.rmtree(staging)
            staging.mkdir()
        return None


def _copy_artifact(source: Path, target: Path, entries: Iterable[str]) -> None:
    """Sources and their parsed rows stay shared. The rest is copied, so that harm to a generation stays in it."""

    def copy(old: str, new: str) -> None:
        (link_or_copy if Path(old).parent.name in ("sources", PARSED) else shutil.copyfile)(Path(old), Path(new))

    for entry in entries:
        if (source / entry).is_dir():
            shutil.copytree(source / entry, target / entry, copy_function=copy)
        elif (source / entry).exists():
            shutil.copyfile(source / entry, target / entry)


def build_record(job: Job, build: Callable[[Job], Outcome]) -> Record:
    start = time.perf_counter()
    outcome = build(job)
    paths = STAGES[job.cause.asset].paths
    files = digest_files(job.staging, *paths)
    return Record(
        schema_version="1",
        cause=job.cause,
        key=job.cause.key,
        paths=paths,
        digest=digest_of_path(paths[0], files),
        files=files,
        summary=outcome.summary,
        notes=tuple(outcome.notes),
        created_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
        seconds=round(time.perf_counter() - start, 2),
        **(outcome.ran_on or {"machine": this_machine(), "libraries": library_versions()}),
    )
