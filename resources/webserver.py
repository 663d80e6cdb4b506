"""Runs Dagster's daemon on our instance, with or without its webserver."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from mindxtrain_assets.clients.process import cannot_listen
from mindxtrain_assets.clients.webhook import notify
from mindxtrain_assets.core.disk import FULL_BYTES, is_full
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.resources import processes
from mindxtrain_assets.resources.instance import open_instance
from mindxtrain_assets.resources.liveness import close_killed_runs, launched_runs, queue_again

_ROOM_BYTES = 4 * FULL_BYTES
_LOCK, _STANDBY_LOCK = "daemon.lock", "standby.lock"
_DAEMON = ["mindxtrain_assets.resources.daemon", "run"]
_WORKSPACE = """\
load_from:
  - python_module:
      module_name: mindxtrain_assets.graph.standalone
      location_name: mindxtrain
"""


def check_port(host: str, port: int) -> None:
    if why := cannot_listen(host, port):
        raise InputError(f"Cannot listen on {host}:{port}: {why}. Choose another --port or --host.")


def _start(
    home: Path, arguments: list[str], settings: Mapping[str, str], log: IO[bytes] | None = None
) -> processes.Process:
    workspace = home / "dagster" / "workspace.yaml"
    write_atomic(workspace, _WORKSPACE)
    return processes.start(home, [*arguments, "-w", str(workspace)], settings, log)


def _wait_for_room(home: Path, settings: Mapping[str, str], warn: Log) -> None:
    text = (
        f"The disk of {home} is full, so Dagster is stopped. It starts again once {_ROOM_BYTES >> 20} MiB are free; "
        "`mindxtrain gc` frees old generations."
    )
    warn(text)
    notify("disk_full", None, text, warn, settings)
    while is_full(home, _ROOM_BYTES):
        time.sleep(1)


def _end_all(home: Path, started: Sequence[processes.Process]) -> None:
    """A generation that is cut short goes back into the queue, so that the next start resumes it."""
    cut_short: list[str] = []
    try:
        if not is_full(home):
            with open_instance(home) as instance:
                cut_short = launched_runs(instance)
    finally:
        processes.stop(started)
        processes.kill_descendants(home)
    if not is_full(home):
        with open_instance(home) as instance:
            queue_again(instance, home, {*cut_short, *launched_runs(instance)})


def _run(home: Path, commands: list[list[str]], settings: Mapping[str, str]) -> int | None:
    """The exit code, or None if the disk ran full. Left running, Dagster would print nothing but tracebacks."""
    with open_instance(home) as instance:
        close_killed_runs(instance, home)
    asked: list[int] = []
    _on_signals(lambda number, _: asked.append(number))
    started = [_start(home, arguments, settings) for arguments in commands]
    while not (asked or is_full(home) or any(process.poll() is not None for process in started)):
        time.sleep(0.1)
    was_full, has_failed = is_full(home), any(process.poll() for process in started)
    _end_all(home, started)
    _on_signals(lambda *_: sys.exit(0))
    return 0 if asked else None if was_full else int(has_failed)


def _on_signals(handler: Callable[[int, object], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


def _serve(home: Path, commands: list[list[str]], settings: Mapping[str, str], warn: Log) -> int:
    """Blocks until Dagster is stopped, and returns its exit code."""
    (home / "dagster").mkdir(parents=True, exist_ok=True)
    try:
        only_daemon = FileLock(home / "dagster" / _LOCK).acquire(timeout=1)
    except Timeout:
        raise InputError(f"`mindxtrain ui` or `watch` already runs on {home}. Stop that one first.") from None
    _on_signals(lambda *_: sys.exit(0))
    with only_daemon, FileLock(home / "dagster" / _STANDBY_LOCK):
        while is_full(home) or (code := _run(home, commands, settings)) is None:
            _wait_for_room(home, settings, warn)
    return code


def serve_ui(home: Path, host: str, port: int, settings: Mapping[str, str], warn: Log) -> int:
    check_port(host, port)
    webserver = ["mindxtrain_assets.api.ui", "--host", host, "--port", str(port)]
    return _serve(home, [[*webserver, "--code-server-log-level", "warning"], _DAEMON], settings, warn)


def serve_daemon(home: Path, settings: Mapping[str, str], warn: Log) -> int:
    return _serve(home, [_DAEMON], settings, warn)


def _is_wanted_by_another(home: Path) -> bool:
    with suppress(Timeout), FileLock(home / "dagster" / _LOCK).acquire(timeout=0.2):
        return False
    return True


def _stand_by(home: Path, ending: threading.Event) -> None:
    """Keeps a daemon running, to start queued runs, whenever `ui` and `watch` do not. They take over its runs."""
    pause = 0.0
    while not ending.wait(pause):
        pause = 2.0
        if is_full(home) or _is_wanted_by_another(home):
            continue
        with suppress(Timeout), FileLock(home / "dagster" / _STANDBY_LOCK).acquire(timeout=0):
            with (home / "dagster" / "standby.log").open("wb") as log:
                daemon = _start(home, _DAEMON, {"MINDXTRAIN_WATCH": ""}, log)
            while daemon.poll() is None and not ending.wait(0.5) and not _is_wanted_by_another(home):
                pass
            if ending.is_set():
                _end_all(home, [daemon])
            else:
                processes.stop([daemon])


class StandBy:
    """Runs `_stand_by` in a thread, from the first `start` until `stop`."""

    def __init__(self, home: Path, prepare: Callable[[], object]) -> None:
        """`prepare` is called once, before the daemon starts, such as to parse the dbt project for both."""
        self._prepare, self._ending, self._turn = prepare, threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=_stand_by, args=(home, self._ending), daemon=True)

    def start(self) -> None:
        with self._turn:
            if self._thread.ident is None:
                self._prepare()
                self._thread.start()

    def stop(self) -> None:
        self._ending.set()
        if self._thread.ident:
            self._thread.join()
