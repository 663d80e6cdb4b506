"""An ollama server that mindxtrain starts, and so may stop. One that somebody else started is left alone."""

import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mindxtrain_assets.clients import process
from mindxtrain_assets.core.errors import InputError, StageError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.home import make_private
from mindxtrain_assets.core.text import is_loopback
from mindxtrain_assets.release.private_server import SERVERS
from mindxtrain_assets.release.serving.launched import LOG, PID, end, running
from mindxtrain_assets.release.targets.ollama import address, program

READY_SECONDS = 60


def _folder(home: Path) -> Path:
    return home / SERVERS / "ollama"


def start(home: Path, given: str | None = None) -> dict[str, Any]:
    folder, place = _folder(home), urlsplit(url := address())
    if pid := running(folder):
        return {"started": False, "pid": pid}
    if not (place.hostname and is_loopback(place.hostname) and place.port):
        raise InputError("OLLAMA_HOST: ollama has no key, so it is started only on loopback. Use 127.0.0.1:PORT.")
    found = program(given)
    if why := process.cannot_listen(place.hostname, place.port):
        raise InputError(f"Cannot listen on {place.netloc}: {why}. Use the ollama that is there, or set OLLAMA_HOST.")
    make_private(home)
    folder.mkdir(parents=True, exist_ok=True)
    own = {"OLLAMA_HOST": place.netloc, "OLLAMA_NO_CLOUD": "1", process.ENDS_WITH: ""}
    server = process.start([found, "serve"], own, log := folder / LOG)
    try:
        write_atomic(folder / PID, f"{server.pid}\n")
        if not process.wait_until_healthy(server, url, log, time.monotonic() + READY_SECONDS, "/api/version"):
            raise StageError(f"ollama does not answer after {READY_SECONDS} s:{process.last_lines(log)}")
    except BaseException:
        process.stop(server.pid)
        raise
    return {"started": True, "pid": server.pid, "url": url}


def stop(home: Path) -> dict[str, Any]:
    return {"stopped": end(_folder(home))}
