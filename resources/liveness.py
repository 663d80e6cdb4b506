"""Tells a Dagster run that is at work from one whose process was killed. Dagster's local launcher cannot.

A run holds a lock while its steps run, and the system frees the lock of a process that dies. Just before and after
its steps a live run holds none, so then only a long silence tells.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dagster import DagsterInstance, DagsterRun, DagsterRunStatus, RunRecord, RunsFilter
from dagster._core.events import DagsterEvent
from filelock import FileLock, Timeout

from mindxtrain_assets.core.hashing import digest_bytes

HOME_TAG, LOCATION = "mindxtrain/home", "mindxtrain"
STARTING_SECONDS = 300
"""For a run to import its code."""
SILENT_SECONDS = 60
_STARTING = [DagsterRunStatus.NOT_STARTED, DagsterRunStatus.STARTING]
_UNDER_WAY = [DagsterRunStatus.STARTED, DagsterRunStatus.CANCELING]


def tags_of(home: Path) -> dict[str, str]:
    """They mark the runs of our own jobs, on an instance that may have others too."""
    return {HOME_TAG: digest_bytes(os.fsencode(home.resolve()))[:16]}


def is_ours(instance: DagsterInstance, run: DagsterRun, home: Path) -> bool:
    """An ad hoc materialization has no tag of ours. It counts only in the home's own instance and code location."""
    if tags_of(home).items() <= run.tags.items():
        return True
    origin = run.remote_job_origin
    is_from_here = HOME_TAG in run.tags or not origin or origin.location_name == LOCATION
    return is_from_here and Path(instance.root_directory).resolve() == (home / "dagster").resolve()


def _lock(home: Path, run_id: str) -> FileLock:
    (home / "locks" / ".runs").mkdir(parents=True, exist_ok=True)
    return FileLock(home / "locks" / ".runs" / run_id)


def _mark(lock: FileLock) -> Path:
    """Made and removed under the lock, so one that lies beside a free lock was left by a killed run."""
    return Path(f"{lock.lock_file}.held")


@contextmanager
def alive(home: Path, run_id: str) -> Iterator[None]:
    with (lock := _lock(home, run_id)):
        _mark(lock).touch()
        try:
            yield
        finally:
            _mark(lock).unlink(missing_ok=True)
    Path(lock.lock_file).unlink(missing_ok=True)


def _is_overdue(instance: DagsterInstance, record: RunRecord) -> bool:
    run = record.dagster_run
    events = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    last = max([record.update_timestamp.timestamp(), *(event.timestamp for event in events)])
    return time.time() - last >= (STARTING_SECONDS if run.status in _STARTING else SILENT_SECONDS)


def close_killed_runs(instance: DagsterInstance, home: Path) -> None:
    """Until it is closed, a killed run keeps every other from starting."""
    for record in instance.get_run_records(RunsFilter(statuses=_STARTING + _UNDER_WAY)):
        run = record.dagster_run
        if not is_ours(instance, run, home):
            continue
        with suppress(Timeout), (lock := _lock(home, run.run_id)).acquire(timeout=0):
            if not (_mark(lock).exists() or _is_overdue(instance, record)):
                continue
            now = instance.get_run_by_id(run.run_id)
            if now and now.status == run.status == DagsterRunStatus.CANCELING:
                instance.report_run_canceled(now)
            elif now and now.status == run.status:
                instance.report_run_failed(now, "The process ended before the run did.")
            _mark(lock).unlink(missing_ok=True)
            Path(lock.lock_file).unlink(missing_ok=True)


def launched_runs(instance: DagsterInstance) -> list[str]:
    """The runs that a daemon has launched and that are not over. The command line's own have no origin."""
    runs = instance.get_runs(RunsFilter(statuses=[DagsterRunStatus.STARTING, *_UNDER_WAY]))
    return [run.run_id for run in runs if run.remote_job_origin]


def queue_again(instance: DagsterInstance, home: Path, run_ids: Iterable[str]) -> None:
    """For runs whose processes we have ended. Only a generation is safe to repeat; any other job has failed."""
    for run in filter(None, map(instance.get_run_by_id, run_ids)):
        with suppress(Timeout), (lock := _lock(home, run.run_id)).acquire(timeout=5):
            _mark(lock).unlink(missing_ok=True)
            if run.status == DagsterRunStatus.CANCELING:
                instance.report_run_canceled(run)
            # Ctrl+C reaches the run as well, which then fails.
            elif run.job_name == "generation" and (run.is_failure or not run.is_finished):
                instance.report_dagster_event(DagsterEvent.job_enqueue(run), run_id=run.run_id)
            elif not run.is_finished:
                instance.report_run_failed(run, "mindxtrain was stopped before the run ended.")
