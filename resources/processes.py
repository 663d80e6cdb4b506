"""Dagster's processes on one home: starting them, passing on their output, and ending them with all they started."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from mindxtrain_assets.clients.process import ENDS_WITH, end, members
from mindxtrain_assets.core.home import plain_path

Process = subprocess.Popen[bytes]
GRACE_SECONDS = 10
_PARENT = "MINDXTRAIN_PARENT"
_PATIENCE = {"DAGSTER_GRPC_TIMEOUT_SECONDS": "900"}
"""While a training has the cores, the code server may need longer than Dagster's minute to answer a launch."""
_TERMINAL_CODES = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


def _copy_plain(source: IO[bytes], target: int) -> None:
    """Dagster colours its logs wherever they go."""
    with source:
        for line in source:
            with suppress(OSError):  # A full disk must not stop the reading, or the writer would hang.
                os.write(target, _TERMINAL_CODES.sub(b"", line))
    os.close(target)


def start(home: Path, arguments: Sequence[str], settings: Mapping[str, str], log: IO[bytes] | None = None) -> Process:
    """Runs a module of ours. With a `log` it runs in the background, out of reach of Ctrl+C."""
    marks = {"MINDXTRAIN_HOME": str(home), ENDS_WITH: str(home.resolve()), _PARENT: str(os.getpid())}
    targets = {"stdout": log.fileno() if log else 1, "stderr": log.fileno() if log else 2}
    piped: dict[str, Any] = {name: subprocess.PIPE for name, target in targets.items() if not os.isatty(target)}
    environment = {**_PATIENCE, **os.environ, **settings, **marks, "DAGSTER_HOME": str(plain_path(home) / "dagster")}
    process = subprocess.Popen(
        [sys.executable, "-m", *arguments], env=environment, start_new_session=bool(log), **piped
    )
    for name in piped:
        threading.Thread(target=_copy_plain, args=(getattr(process, name), os.dup(targets[name])), daemon=True).start()
    return process


def end_with_parent() -> None:
    """For a module that `start` runs."""

    def follow(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os.kill(os.getpid(), signal.SIGTERM)

    if parent := os.environ.pop(_PARENT, None):
        threading.Thread(target=follow, args=[int(parent)], daemon=True).start()


def stop(processes: Sequence[Process]) -> None:
    """These alone. The runs that they launched go on."""
    end(lambda: [psutil.Process(each.pid) for each in processes if each.poll() is None], GRACE_SECONDS)
    for process in processes:
        process.wait()


def _descendants(home: Path) -> Iterator[psutil.Process]:
    """By the mark in their environment, as a run outlives its parent. Oldest first."""
    found, mark = [], str(home.resolve())
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and process.environ().get(ENDS_WITH) == mark:
                found.append((process.create_time(), process.pid, os.getsid(process.pid), process))
    for _, pid, session, process in sorted(found):
        yield from members(pid) if session == pid else [process]  # vLLM's workers overwrite their environment.


def kill_descendants(home: Path) -> None:
    """All that Dagster started on this home, but served models. Stages are written to survive a kill."""
    end(lambda: _descendants(home), grace_seconds=0)
