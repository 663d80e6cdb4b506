"""Runs a contract's command for a bounded time, and ends all that it started."""

import json
import math
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from mindxtrain_assets.clients.git import unlocated
from mindxtrain_assets.clients.process import stop
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.secrets import redact

_RUNNING = "running.json"


def end_leftover(folder: Path) -> None:
    """The command of a search that was killed. Its start time tells it from a later process with that id."""
    with suppress(OSError, psutil.Error):
        left = read_json(folder / _RUNNING)
        if psutil.Process(left["pid"]).create_time() == left["started"]:
            stop(left["pid"], grace_seconds=0)


def run_bounded(
    command: Sequence[str], where: Path, environment: Mapping[str, str], seconds: float, log: Path
) -> tuple[int | None, str]:
    """The exit code, or None after a timeout; and standard output. Both streams are kept in `log`."""
    words, results = [sys.executable if word == "{python}" else word for word in command], log.with_suffix(".out")
    log.parent.mkdir(parents=True, exist_ok=True)
    with results.open("wb") as out, log.open("wb") as err:
        try:
            process = subprocess.Popen(
                words,
                cwd=where,
                env=unlocated() | {"PYTHONDONTWRITEBYTECODE": "1"} | dict(environment),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"{words[0]} cannot be run in {where}: {error.strerror}. Mend the contract.") from None
        try:
            write_json(
                log.parent / _RUNNING, {"pid": process.pid, "started": psutil.Process(process.pid).create_time()}
            )
            code: int | None = process.wait(seconds)
        except subprocess.TimeoutExpired:
            code = None
        finally:
            stop(process.pid, grace_seconds=0)
            process.wait()
            (log.parent / _RUNNING).unlink(missing_ok=True)
    printed = results.read_text(errors="replace")
    log.write_text(redact(printed + log.read_text(errors="replace")))
    results.unlink()
    return code, printed


def reported(printed: str, metric: str) -> dict[str, Any] | None:
    """The last line that is a JSON object with the metric, if that is a finite number."""
    for line in reversed(printed.splitlines()):
        with suppress(ValueError, TypeError, KeyError, RecursionError, OverflowError):
            value = (found := json.loads(line))[metric]
            return dict(found) if type(value) in (int, float) and math.isfinite(value) else None
    return None
