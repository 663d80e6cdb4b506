"""Trains in several processes, under torchrun."""

import os
import sys

from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.own_process import run_apart

_RANK = "mindxtrain_assets.stages.checkpoint.session:as_a_rank"


def train_together(job: Job, processes: int) -> Outcome:
    torchrun = ["-m", "torch.distributed.run", "--nnodes=1", f"--nproc-per-node={processes}"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = os.environ.get("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    job.log(f"starting {processes} processes")
    return run_apart(_RANK, job, {"GLOO_SOCKET_IFNAME": loopback}, torchrun)
