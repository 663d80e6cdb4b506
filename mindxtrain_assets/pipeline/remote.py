"""A stage in another process, such as a pod or a rank of torchrun: its job goes in a file, and messages come back."""

import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from mindxtrain_assets import __version__
from mindxtrain_assets.core.errors import MindxtrainError, StageError, describe_os_error, first_line
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.machine import library_versions, this_machine
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.record import Cause
from mindxtrain_assets.recipe.schema import Recipe

Message = dict[str, Any]
_FOLDERS = ("run", "staging", "scratch", "cache")
OUT_OF_GPU_MEMORY = (
    "The GPU ran out of memory. Lower data.seq_len, train.batch.per_device or autotune.max_activation_gb, turn on "
    "train.gradient_checkpointing, or use qlora or 8 GPUs. `mindxtrain recipe check` estimates the need."
)


def call(entry: str, job: Job) -> Outcome:
    """`entry` is `module:function` below this package."""
    module, _, function = entry.partition(":")
    try:
        outcome: Outcome = getattr(import_module(f"mindxtrain_assets.{module}"), function)(job)
    except RuntimeError as error:
        if type(error).__name__ == "OutOfMemoryError":
            raise StageError(OUT_OF_GPU_MEMORY) from None
        raise
    return outcome


def write_job(path: Path, entry: str, job: Job) -> None:
    described = {"recipe": job.recipe.model_dump(mode="json"), "cause": job.cause.model_dump(), "given": job.given}
    folders = {name: str(getattr(job, name)) for name in _FOLDERS}
    write_json(path, {"version": __version__, "entry": entry} | described | folders)


def carry_out(path: Path, send: Callable[[Message], None], check: Callable[[Job], None] = lambda _: None) -> int:
    """Runs the job in a file, and returns the exit code. The last message is `outcome` or `error`."""
    try:
        asked = read_json(path)
        if asked["version"] != __version__:
            raise StageError(
                f"The image has mindxtrain {__version__}, and the run {asked['version']}. Use one release."
            )
        job = Job(
            recipe=Recipe(**asked["recipe"]),
            cause=Cause(**asked["cause"]),
            run=Path(asked["run"]),
            staging=Path(asked["staging"]),
            scratch=Path(asked["scratch"]),
            cache=Path(asked["cache"]),
            log=lambda text: send({"log": redact(text)}),
            given=asked["given"],
            report=lambda figures: send({"step": figures}),
        )
        check(job)
        outcome = call(asked["entry"], job)
    except Exception as error:  # Whatever it is, the other side must hear of it.
        text, code = f"{type(error).__name__}: {first_line(error)}", 3
        if isinstance(error, MindxtrainError):
            text, code = str(error), error.exit_code
        elif isinstance(error, OSError):
            text = describe_os_error(error)
        else:
            print(redact(traceback.format_exc()), file=sys.stderr)  # A fault of ours, for the pod's own log.
        send({"error": redact(text), "exit_code": code})
        return code
    ran_on = {"machine": this_machine().model_dump(mode="json"), "libraries": library_versions()}
    send({"outcome": {"summary": outcome.summary, "notes": outcome.notes, "ran_on": ran_on}})
    return 0


@dataclass
class Inbox:
    job: Job
    outcome: Outcome | None = None
    error: MindxtrainError | None = None

    def take(self, message: Message) -> None:
        if "log" in message:
            self.job.log(message["log"])
        elif "step" in message:
            self.job.report(message["step"])
        elif "outcome" in message:
            self.outcome = Outcome(**message["outcome"])
        elif "error" in message and not self.error:
            self.error = MindxtrainError(message["error"], message["exit_code"])
