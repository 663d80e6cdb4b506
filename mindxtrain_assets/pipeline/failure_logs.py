"""Keeps what a failed stage's pod, ranks and servers printed. Their work folder is about to be cleared."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.home import shown
from mindxtrain_assets.core.secrets import redact_output
from mindxtrain_assets.pipeline.job import Job
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.artifacts import LOGS

KEPT_BYTES = 1 << 22


def _keep(job: Job[Any], run: RunFolder) -> bool:
    logs = [log for log in job.work.glob("*/*.log") if log.parent != job.staging and log.stat().st_size]
    for log in logs:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - KEPT_BYTES))
            text = redact_output(file.read().decode(errors="replace"))
        write_atomic(run.path / LOGS / f"{job.artifact.name}-{log.name}", text)
    return bool(logs)


@contextmanager
def keeping_logs(job: Job[Any], run: RunFolder) -> Iterator[None]:
    try:
        yield
    except MindxtrainError:
        with suppress(OSError):  # A full disk must not hide the stage's own error.
            if _keep(job, run):
                job.log(f"its logs are kept in {shown(run.path / LOGS)}")
        raise
