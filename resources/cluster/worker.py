"""What a pod runs: one stage, with its messages sent through Dagster Pipes."""

import os
import signal
import sys
from pathlib import Path

import psutil
from dagster_pipes import open_dagster_pipes

from mindxtrain_assets.clients import process
from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import sync_tree, write_json
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.pipeline.job import Job
from mindxtrain_assets.pipeline.remote import Message, carry_out
from mindxtrain_assets.resources.cluster import lease

LEASE, LAST_MESSAGE = "lease", "last-message.json"


def _check_gpus(job: Job) -> None:
    """A pod that holds a GPU must not quietly train on its CPU."""
    wants_gpu = job.whole_recipe.hardware.gpus and job.whole_recipe.train.backend != "trl_cpu"
    if wants_gpu and not this_machine().gpus and os.environ.get("MINDXTRAIN_FORCE_CPU") != "1":
        raise StageError(
            "PyTorch sees no GPU in the pod. Use the image's training target, and check the AMD device plugin and "
            "the cluster file's supplemental_groups."
        )


def _end_children() -> None:
    process.end(lambda: psutil.Process().children(recursive=True), grace_seconds=0)


def _on_signal(number: int, _: object) -> None:
    _end_children()
    os._exit(128 + number)


def log_of(job_file: Path) -> Path:
    return job_file.with_name(f"{job_file.parent.name}.log")


def _print_to(log: Path) -> None:
    """A pod's own log goes when the pod does."""
    print(f"What this pod prints is in {log}.", flush=True)
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())


def main(job_file: Path, lease_seconds: float) -> int:
    signal.signal(signal.SIGTERM, _on_signal)  # As a container's first process it would ignore the signal.
    if not job_file.exists():
        sys.exit(f"{job_file} is not there: the run has ended, or the volume is not the one that it writes to.")
    _print_to(log_of(job_file))
    lease.end_when_lost(job_file.with_name(LEASE), lease_seconds, _end_children)
    with open_dagster_pipes() as pipes:

        def send(message: Message) -> None:
            """NFS may show the reader of a growing file a stale end. A file that was closed is seen whole."""
            if "outcome" in message or "error" in message:
                write_json(job_file.with_name(LAST_MESSAGE), message)
            else:
                pipes.report_custom_message(message)

        code = carry_out(job_file, send, _check_gpus)
    sync_tree(job_file.parent.with_name("staging"))
    return code


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), float(sys.argv[2])))
