"""Starts a server as a process group of its own, and ends any tree of processes."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from mindxtrain_assets.clients.http import ServiceError, request
from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.secrets import redact_output

GRACE_SECONDS = 15
ENDS_WITH = "MINDXTRAIN_ENDS_WITH"
"""In a process's environment: the home whose `ui`, `watch` or `api` ends that process as it stops."""
_GONE = (psutil.STATUS_ZOMBIE, 1)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return int(taken.getsockname()[1])


def cannot_listen(host: str, port: int) -> str | None:
    """Why not, if a server could not."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        return error.strerror or str(error)
    return None


def start(argv: Sequence[str], env: Mapping[str, str], log: Path) -> subprocess.Popen[bytes]:
    with log.open("wb") as output:
        return subprocess.Popen(
            argv,
            env={**os.environ, "NO_COLOR": "1", **env},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def last_lines(log: Path, most: int = 6) -> str:
    lines = [line for line in redact_output(log.read_text(errors="replace")[-20_000:]).splitlines() if line.strip()]
    return "".join(f"\n  {line[:300]}" for line in lines[-most:])


def wait_until_healthy(
    server: subprocess.Popen[bytes], url: str, log: Path, deadline: float, path: str = "/health"
) -> bool:
    """False at the deadline, which is of the monotonic clock."""
    while time.monotonic() < deadline:
        if server.poll() is not None:
            raise StageError(f"The server ended with code {server.returncode} as it started:{last_lines(log)}")
        with suppress(ServiceError):
            request("GET", url + path, timeout=5, is_direct=True)
            return True
        time.sleep(0.25)
    return False


def _is_alive(process: psutil.Process) -> bool:
    """A zombie holds its port until its last thread has ended."""
    with suppress(psutil.Error):
        return process.is_running() and (process.status(), process.num_threads()) != _GONE
    return False


def members(group: int) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(OSError):
            if os.getpgid(process.pid) == group and _is_alive(process):
                found.append(process)
    return found


def end(find: Callable[[], Iterable[psutil.Process]], grace_seconds: float = GRACE_SECONDS) -> bool:
    """SIGTERM, and after the grace SIGKILL. Says whether all are gone. It keeps asking `find`, for newcomers."""
    left: list[psutil.Process] = []
    for number, seconds in ((signal.SIGTERM, grace_seconds), (signal.SIGKILL, GRACE_SECONDS)):
        deadline, told = time.monotonic() + seconds, set()
        while (left := list(filter(_is_alive, dict.fromkeys([*left, *find()])))) and time.monotonic() < deadline:
            for process in (each for each in left if each not in told):
                with suppress(psutil.Error):
                    process.send_signal(number)
            told = set(left)
            time.sleep(0.05)
    return not left


def stop(group: int, grace_seconds: float = GRACE_SECONDS) -> bool:
    """Ends a process group, with the descendants that have left it."""

    def tree() -> list[psutil.Process]:
        found = members(group)
        for member in list(found):
            with suppress(psutil.Error):
                found += member.children(recursive=True)
        return found

    return end(tree, grace_seconds)
