"""Tells a Dagster run that is at work from one whose process was killed. Dagster's local launcher cannot.

A run holds a lock for as long as it lives, and the system frees the lock of a process that dies.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dagster import DagsterInstance, DagsterRunStatus, RunsFilter
from filelock import FileLock, Timeout

JOBS = ("generation", "promote", "rollback", "status", "__ASSET_JOB")
HOLDS_A_LOCK = "mindxtrain/holds_a_lock"
"""The tag of any other job that uses the store."""
# A run takes its lock only after it has imported its code.
STARTING_SECONDS = 300
_STARTING = [DagsterRunStatus.NOT_STARTED, DagsterRunStatus.STARTING]
_UNDER_WAY = [DagsterRunStatus.STARTED, DagsterRunStatus.CANCELING]


def _lock(home: Path, run_id: str) -> FileLock:
    (home / "locks" / ".runs").mkdir(parents=True, exist_ok=True)
    return FileLock(home / "locks" / ".runs" / run_id)


@contextmanager
def alive(home: Path, run_id: str) -> Iterator[None]:
    with (lock := _lock(home, run_id)):
        yield
    Path(lock.lock_file).unlink(missing_ok=True)


def close_killed_runs(instance: DagsterInstance, home: Path) -> None:
    """Until it is closed, a killed run keeps every other from starting."""
    for record in instance.get_run_records(RunsFilter(statuses=_STARTING + _UNDER_WAY)):
        run = record.dagster_run
        may_be_starting = (
            run.status in _STARTING and time.time() - record.update_timestamp.timestamp() < STARTING_SECONDS
        )
        if may_be_starting or (run.job_name not in JOBS and HOLDS_A_LOCK not in run.tags):
            continue
        with suppress(Timeout), (lock := _lock(home, run.run_id)).acquire(timeout=0):
            now = instance.get_run_by_id(run.run_id)
            if now and now.status == run.status == DagsterRunStatus.CANCELING:
                instance.report_run_canceled(now)
            elif now and now.status == run.status:
                instance.report_run_failed(now, "The process ended before the run did.")
            Path(lock.lock_file).unlink(missing_ok=True)
