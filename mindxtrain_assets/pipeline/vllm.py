"""vLLM for measuring. It pins its own PyTorch, so it is run as a server from wherever it is installed."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mindxtrain_assets.clients import process
from mindxtrain_assets.clients.guard import VLLM_FLAGS, guard_environment
from mindxtrain_assets.core.errors import InputError, StageError
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.merged import is_adapter, write_merged
from mindxtrain_assets.pipeline.job import Job
from mindxtrain_assets.provenance.artifacts import CHECKPOINT
from mindxtrain_assets.recipe.schema import Recipe

VARIABLE = "MINDXTRAIN_VLLM"
QUIET = {"VLLM_NO_USAGE_STATS": "1", "VLLM_DO_NOT_TRACK": "1"}
NAME, STARTING_SECONDS = "measured", 1800


def program() -> str | None:
    return shutil.which(os.environ.get(VARIABLE) or "vllm")


def is_used(recipe: Recipe, device: str) -> bool:
    if recipe.eval.engine == "vllm" and not program():
        raise InputError(
            f"eval.engine: vllm is not on PATH. Install it in an environment of its own, and set {VARIABLE} to its "
            "program; or set eval.engine=transformers."
        )
    return recipe.eval.engine == "vllm" or (recipe.eval.engine == "auto" and device != "cpu" and bool(program()))


def notes_on_engine(recipe: Recipe, device: str) -> list[str]:
    is_missed = recipe.eval.engine == "auto" and device != "cpu" and not program()
    return [f"vllm is not on PATH or in {VARIABLE}, so Transformers is used, which is slower."] * is_missed


def whole_model(job: Job, execution: Execution) -> Path:
    checkpoint, trusted = job.input(CHECKPOINT), job.recipe.model.trust_remote_code
    if not is_adapter(checkpoint):
        return checkpoint
    return write_merged(job.model_dir, checkpoint, job.scratch / "merged", execution, trusted)


@dataclass(frozen=True)
class Running:
    url: str
    server: subprocess.Popen[bytes]


@contextmanager
def running(job: Job, folder: Path, execution: Execution, length: int, more: Sequence[str] = ()) -> Iterator[Running]:
    """On loopback, for as long as the block lasts."""
    port, log, env = process.free_port(), job.scratch / "vllm.log", QUIET | guard_environment("127.0.0.1")
    argv = [str(program()), "serve", str(folder), "--host", "127.0.0.1", "--port", str(port), *VLLM_FLAGS]
    argv += ["--served-model-name", NAME, "--dtype", execution.dtype, "--max-model-len", str(length)]
    argv += ["--generation-config", "vllm", *["--trust-remote-code"] * job.recipe.model.trust_remote_code, *more]
    if execution.device != "cpu":
        argv += ["--device-ids", execution.device.partition(":")[2]]
    job.log("starting vLLM")
    server, url = process.start(argv, env, log), f"http://127.0.0.1:{port}"
    try:
        if not process.wait_until_healthy(server, url, log, time.monotonic() + STARTING_SECONDS):
            raise StageError(f"vLLM was not ready after {STARTING_SECONDS} s:{process.last_lines(log)}")
        yield Running(url, server)
    finally:
        process.stop(server.pid)
        server.wait()
