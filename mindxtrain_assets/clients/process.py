"""A server as a process group of its own."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import requests

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.secrets import redact

GRACE_SECONDS = 15
ENDS_WITH = "MINDXTRAIN_ENDS_WITH"
"""In a process's environment: the home whose `ui`, `watch` or `api` ends that process as it stops."""
_GONE = (psutil.STATUS_ZOMBIE, 1)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return int(taken.getsockname()[1])


def direct() -> requests.Session:
    """For servers that we started, which no proxy stands before."""
    session = requests.Session()
    session.trust_env = False
    return session


def start(argv: Sequence[str], env: Mapping[str, str], log: Path, cwd: Path | None = None) -> subprocess.Popen[bytes]:
    with log.open("wb") as output:
        return subprocess.Popen(
            argv,
            env={**os.environ, "NO_COLOR": "1", **env},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def last_lines(log: Path, most: int = 6) -> str:
    lines = [line for line in redact(log.read_text(errors="replace")[-20_000:]).splitlines() if line.strip()]
    return "".join(f"\n  {line[:300]}" for line in lines[-most:])


def wait_until_healthy(server: subprocess.Popen[bytes], url: str, log: Path, deadline: float) -> bool:
    """False at the deadline, which is of the monotonic clock."""
    while time.monotonic() < deadline:
        if server.poll() is not None:
            raise StageError(f"The server ended with code {server.returncode} as it started:{last_lines(log)}")
        with suppress(requests.RequestException), direct() as session:
            if session.get(f"{url}/health", timeout=5).ok:
                return True
        time.sleep(0.25)
    return False


def members(group: int) -> list[psutil.Process]:
    """A zombie holds its port until its last thread has ended."""
    found = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) == group and (process.status(), process.num_threads()) != _GONE:
                found.append(process)
    return found


def stop(group: int) -> bool:
    """SIGTERM, and SIGKILL for what is left after a while. Says whether all are gone."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(group, number)
        deadline = time.monotonic() + GRACE_SECONDS
        while members(group) and time.monotonic() < deadline:
            time.sleep(0.1)
        if not members(group):
            return True
    return False
