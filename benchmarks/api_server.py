"""`mindxtrain api` as a child process."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mindxtrain_assets.clients.http import Outage, request
from mindxtrain_assets.clients.process import free_port


@contextmanager
def api_server(home: Path, arguments: Sequence[object], variables: Mapping[str, str]) -> Iterator[str]:
    """Gives its address once it answers."""
    port = free_port()
    command = [sys.executable, "-m", "mindxtrain_assets", "api", "--port", str(port), *map(str, arguments)]
    with subprocess.Popen(command, env={**os.environ, "MINDXTRAIN_HOME": str(home), **variables}) as server:
        try:
            while server.poll() is None:
                with suppress(Outage):
                    request("GET", f"http://127.0.0.1:{port}/health", timeout=30)
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
