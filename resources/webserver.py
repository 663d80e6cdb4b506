"""Runs Dagster's webserver and daemon on our instance."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.resources.instance import open_instance

_WORKSPACE = """\
load_from:
  - python_module:
      module_name: mindxtrain_assets.definitions
      location_name: mindxtrain
"""


def _check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None


def serve_ui(home: Path, host: str, port: int, recipe: str) -> int:
    """Blocks until the UI is stopped, and returns its exit code."""
    _check_port(host, port)
    open_instance(home).dispose()
    workspace = home / "dagster" / "workspace.yaml"
    write_atomic(workspace, _WORKSPACE)
    command = [
        sys.executable,
        "-m",
        "dagster",
        "dev",
        "-w",
        str(workspace),
        "--host",
        host,
        "--port",
        str(port),
    ]
    settings = {
        "DAGSTER_HOME": str(home / "dagster"),
        "MINDXTRAIN_HOME": str(home),
        "MINDXTRAIN_RECIPE": recipe,
    }
    started: list[subprocess.Popen[bytes]] = []
    # `dagster dev` stops only on SIGINT, which a shell's background job ignores. A handler here undoes that
    # for the child too.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: started[0].send_signal(signal.SIGINT) if started else sys.exit(0))
    started.append(subprocess.Popen(command, env=os.environ | settings))
    return started[0].wait()
