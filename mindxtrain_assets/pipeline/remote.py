"""A stage in another process, such as a pod or a rank of torchrun: its job goes in a file, and messages come back."""

import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from mindxtrain_assets.core.errors import MindxtrainError, StageError, describe_os_error, first_line
from mindxtrain_assets.core.files import read_json, to_json, write_json
from mindxtrain_assets.core.machine import library_versions, this_machine
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.user_code import refuse_other_code, resolve
from mindxtrain_assets.core.version import build_version
from mindxtrain_assets.pipeline.job import Job, Outcome

Message = dict[str, Any]
OUT_OF_GPU_MEMORY = (
    "The GPU ran out of memory. Lower data.seq_len, train.batch.per_device or autotune.max_activation_gb, turn on "
    "train.gradient_checkpointing, or use qlora or 8 GPUs. `mindxtrain recipe check` estimates the need."
)


def call(entry: str, job: Job[Any]) -> Outcome:
    try:
        outcome = resolve(entry)(job)
    except RuntimeError as error:
        if type(error).__name__ == "OutOfMemoryError":
            raise StageError(OUT_OF_GPU_MEMORY) from None
        raise
    if not isinstance(outcome := Outcome() if outcome is None else outcome, Outcome):
        raise StageError(f"{entry} returned a {type(outcome).__name__}. Return None, or Outcome(summary).")
    try:
        to_json([outcome.summary, outcome.notes])
    except (TypeError, ValueError) as error:
        raise StageError(f"The summary of {entry} is no JSON: {error}. Give plain, finite numbers and text.") from None
    return outcome


def write_job(path: Path, entry: str, job: Job[Any]) -> None:
    kind = type(job.external)
    external = None if job.external is None else f"{kind.__module__}:{kind.__name__}"
    described = TypeAdapter(Job[Any]).dump_python(job, mode="json")
    write_json(path, {"version": build_version(), "entry": entry, "external": external, "job": described})


def _read_job(asked: dict[str, Any], send: Callable[[Message], None]) -> Job[Any]:
    job = TypeAdapter(Job[Any]).validate_python(asked["job"])
    return replace(
        job,
        external=asked["external"] and resolve(asked["external"]).model_validate(job.external),
        log=lambda text: send({"log": redact(text)}),
        report=lambda figures: send({"step": figures}),
    )


def carry_out(path: Path, send: Callable[[Message], None], check: Callable[[Job], None] = lambda _: None) -> int:
    """Runs the job in a file, and returns the exit code. The last message is `outcome` or `error`."""
    try:
        asked = read_json(path)
        if asked["version"] != build_version():
            raise StageError(
                f"This process has mindxtrain {build_version()}, and the run {asked['version']}. Build the "
                "image from the same code as the control plane's; compare them with `mindxtrain --version`."
            )
        check(job := _read_job(asked, send))
        refuse_other_code(job.key.external_digests)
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
