"""Runs Dagster's daemon on our instance, with or without its webserver."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from mindxtrain_assets.core.disk import FULL_BYTES, is_full
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.lineage.job import Log
from mindxtrain_assets.resources.instance import open_instance
from mindxtrain_assets.resources.liveness import close_killed_runs
from mindxtrain_assets.resources.webhook import notify

_ROOM_BYTES = 4 * FULL_BYTES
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


def _wait_for_room(home: Path, settings: Mapping[str, str], warn: Log) -> None:
    text = (
        f"The disk of {home} is full, so Dagster is stopped. It starts again once {_ROOM_BYTES >> 20} MiB are free; "
        "`mindxtrain gc` frees old generations."
    )
    warn(text)
    notify("disk_full", None, text, warn, settings)
    while is_full(home, _ROOM_BYTES):
        time.sleep(1)


def _end_all(dagster: subprocess.Popen[bytes]) -> None:
    """A code server that could not record its run's end would stay for ever. Model servers have their own session."""
    started = psutil.Process(dagster.pid).children(recursive=True)
    dagster.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        dagster.wait(60)
    dagster.kill()
    for process in started:
        with suppress(psutil.Error, ProcessLookupError):
            if os.getsid(process.pid) == os.getsid(0):
                process.kill()


def _run(home: Path, arguments: list[str], settings: Mapping[str, str]) -> int | None:
    """Dagster's exit code, or None if the disk ran full. Left running, it would print nothing but tracebacks."""
    with open_instance(home) as instance:
        close_killed_runs(instance, home)
    dagster, asked = _start(home, arguments, settings), []

    def stop(number: int, _: object) -> None:
        asked.append(number)
        dagster.send_signal(signal.SIGINT)

    _on_signals(stop)
    while dagster.poll() is None and not is_full(home):
        time.sleep(0.2)
    if was_full := dagster.poll() is None:
        _end_all(dagster)
    code = dagster.wait()
    _on_signals(lambda *_: sys.exit(0))
    return None if was_full and not asked else code


def _on_signals(handler: Callable[[int, object], None]) -> None:
    """`dagster dev` stops only on SIGINT, which a shell's background job ignores. This undoes that for a child too."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


def _serve(home: Path, arguments: list[str], settings: Mapping[str, str], warn: Log) -> int:
    """Blocks until Dagster is stopped, and returns its exit code."""
    (home / "dagster").mkdir(parents=True, exist_ok=True)
    try:
        only_daemon = FileLock(home / "dagster" / _LOCK).acquire(timeout=1)
    except Timeout:
        raise InputError(f"`mindxtrain ui` or `watch` already runs on {home}. Stop that one first.") from None
    _on_signals(lambda *_: sys.exit(0))
    with only_daemon, FileLock(home / "dagster" / _STANDBY_LOCK):
        while is_full(home) or (code := _run(home, arguments, settings)) is None:
            _wait_for_room(home, settings, warn)
    return code


def serve_ui(home: Path, host: str, port: int, settings: Mapping[str, str], warn: Log) -> int:
    check_port(host, port)
    return _serve(home, ["dagster", "dev", "--host", host, "--port", str(port)], settings, warn)


def serve_daemon(home: Path, settings: Mapping[str, str], warn: Log) -> int:
    return _serve(home, _DAEMON, settings, warn)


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
        if is_full(home) or _is_wanted_by_another(home):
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
