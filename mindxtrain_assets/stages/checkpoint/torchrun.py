"""Trains in several processes, under torchrun. Run as a program, it is one of them."""

import json
import os
import subprocess
import sys
from pathlib import Path

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.remote import Inbox, Message, carry_out, write_job

_MARK = "mindxtrain: "


def train_together(job: Job, processes: int) -> Outcome:
    write_job(asked := job.scratch / "ranks.json", "mindxtrain_assets.stages.checkpoint.session:as_a_rank", job)
    command = [sys.executable, "-P", "-m", "torch.distributed.run", "--nnodes=1", f"--nproc-per-node={processes}"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    inbox, log = Inbox(job), job.scratch / "ranks.log"
    job.log(f"starting {processes} processes")
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*command, "-m", __spec__.name, str(asked)],
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env={
                "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
                "PYTHONSAFEPATH": "1",
                **os.environ,
            },
        ) as ranks,
    ):
        try:
            for line in ranks.stdout or ():
                if _MARK in line:
                    inbox.take(json.loads(line.partition(_MARK)[2]))
        except BaseException:
            ranks.terminate()  # torchrun passes it on.
            raise
    if inbox.outcome and not ranks.returncode:
        return inbox.outcome
    if inbox.error is None:
        print(redact(log.read_text(errors="replace")[-8000:]), end="", file=sys.stderr)
    raise inbox.error or StageError("A training process was killed, most likely for memory. Lower data.seq_len.")


def _main(asked: Path) -> int:
    is_first = os.environ["RANK"] == "0"

    def send(message: Message) -> None:
        # Once the parent is gone this fails, which ends every rank.
        if is_first or "error" in message:
            sys.stdout.write(f"{_MARK}{json.dumps(message)}\n")
            sys.stdout.flush()

    return carry_out(asked, send)


if __name__ == "__main__":
    os._exit(_main(Path(sys.argv[1])))  # An orderly end of the process group would wait for ranks that have failed.
