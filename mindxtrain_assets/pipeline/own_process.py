"""Runs a job in new processes on this machine. Run as a program, it is one of them."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mindxtrain_assets.clients.process import last_lines
from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.remote import Inbox, Message, carry_out, write_job

_MARK = "mindxtrain: "


def run_apart(entry: str, job: Job[Any], env: Mapping[str, str], launcher: Sequence[str] = ()) -> Outcome:
    """`launcher` stands between Python and this module, as torchrun does. What they print goes to a log in scratch."""
    name = "ranks" if launcher else "stage"
    write_job(asked := job.scratch / f"{name}.json", entry, job)
    command = [sys.executable, "-P", *launcher, "-m", __name__, str(asked)]
    env = os.environ | {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), **env}
    inbox, log = Inbox(job), job.scratch / f"{name}.log"
    with (
        log.open("a") as printed,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=printed, text=True, errors="replace", env=env
        ) as child,
    ):
        try:
            for line in child.stdout or ():
                if _MARK in line:
                    inbox.take(json.loads(line.partition(_MARK)[2]))
                else:
                    print(line, end="", file=printed, flush=True)
        except BaseException:
            child.terminate()  # torchrun passes it on.
            raise
    if inbox.outcome and not child.returncode:
        return inbox.outcome
    raise inbox.error or StageError(
        f"A process of {job.artifact.name} was killed. If that was for memory, lower data.seq_len.{last_lines(log)}"
    )


def _main(asked: Path, is_first: bool) -> int:
    def send(message: Message) -> None:
        # Once the parent is gone this fails, which ends every rank.
        if is_first or "error" in message:
            sys.stdout.write(f"{_MARK}{json.dumps(message)}\n")
            sys.stdout.flush()

    return carry_out(asked, send)


if __name__ == "__main__":
    # An orderly end of a process group would wait for ranks that have failed.
    os._exit(_main(Path(sys.argv[1]), os.environ.get("RANK", "0") == "0"))
