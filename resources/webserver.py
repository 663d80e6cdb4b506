"""Runs Dagster's daemon on our instance, with or without its webserver."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.resources.instance import open_instance
from mindxtrain_assets.resources.liveness import close_killed_runs

_LOCK, _STANDBY_LOCK = "daemon.lock", "standby.lock"
_DAEMON = ["mindxtrain_assets.resources.daemon", "run"]
_WORKSPACE = """\
load_from:
  - python_module:
      module_name: mindxtrain_assets.definitions
      location_name: mindxtrain
"""


def check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None


def _start(home: Path, arguments: list[str], settings: Mapping[str, str], **more: Any) -> subprocess.Popen[bytes]:
    workspace = home / "dagster" / "workspace.yaml"
    write_atomic(workspace, _WORKSPACE)
    environment = {**os.environ, **settings, "DAGSTER_HOME": str(home / "dagster"), "MINDXTRAIN_HOME": str(home)}
    return subprocess.Popen([sys.executable, "-m", *arguments, "-w", str(workspace)], env=environment, **more)


def _serve(home: Path, arguments: list[str], settings: Mapping[str, str]) -> int:
    """Blocks until Dagster is stopped, and returns its exit code."""
    with open_instance(home) as instance:
        close_killed_runs(instance, home)
    try:
        only_daemon = FileLock(home / "dagster" / _LOCK).acquire(timeout=1)
    except Timeout:
        raise InputError(f"`mindxtrain ui` or `watch` already runs on {home}. Stop that one first.") from None
    started: list[subprocess.Popen[bytes]] = []
    # `dagster dev` stops only on SIGINT, which a shell's background job ignores. A handler here undoes that
    # for the child too.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: started[0].send_signal(signal.SIGINT) if started else sys.exit(0))
    with only_daemon, FileLock(home / "dagster" / _STANDBY_LOCK):
        started.append(_start(home, arguments, settings))
        return started[0].wait()


def serve_ui(home: Path, host: str, port: int, settings: Mapping[str, str]) -> int:
    check_port(host, port)
    return _serve(home, ["dagster", "dev", "--host", host, "--port", str(port)], settings)


def serve_daemon(home: Path, settings: Mapping[str, str]) -> int:
    return _serve(home, _DAEMON, settings)


def _is_wanted_by_another(home: Path) -> bool:
    with suppress(Timeout), FileLock(home / "dagster" / _LOCK).acquire(timeout=0.2):
        return False
    return True


def stand_by(home: Path, ending: threading.Event) -> None:
    """Keeps a daemon running, to start queued runs, whenever `ui` and `watch` do not. Runs outlive it."""
    settings = {"MINDXTRAIN_WATCH": "", "MINDXTRAIN_PARENT": str(os.getpid())}
    pause = 0.0
    while not ending.wait(pause):
        pause = 2.0
        if _is_wanted_by_another(home):
            continue
        with suppress(Timeout), FileLock(home / "dagster" / _STANDBY_LOCK).acquire(timeout=0):
            with (home / "dagster" / "standby.log").open("wb") as log:
                daemon = _start(home, _DAEMON, settings, stdout=log, stderr=log, start_new_session=True)
            while daemon.poll() is None and not ending.wait(1) and not _is_wanted_by_another(home):
                pass
            daemon.terminate()
            try:
                daemon.wait(60)
            except subprocess.TimeoutExpired:
                daemon.kill()
