"""The program that `serve --to llamacpp` starts: llama-server on a private socket, with our routes and guard before it.

llama-server answers any site's page, and ignores the fields that it does not know, so it gets no port of its own.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx2

from mindxtrain_assets.clients.guard import SERVE_KEY
from mindxtrain_assets.release.server.app import build_app
from mindxtrain_assets.release.server.listener import listen
from mindxtrain_assets.release.server.relay import Relay

_KEYS = (SERVE_KEY, "LLAMA_API_KEY")


def _vocabulary_once_ready(engine: subprocess.Popen[bytes], socket: str) -> int:
    with httpx2.Client(transport=httpx2.HTTPTransport(uds=socket), base_url="http://localhost") as client:
        while engine.poll() is None:
            with suppress(httpx2.HTTPError):
                client.get("/health").raise_for_status()
                return int(client.get("/v1/models").json()["data"][0]["meta"]["n_vocab"])
            time.sleep(0.1)
    sys.exit(f"error: llama-server ended with code {engine.returncode}.")


def _end_with(engine: subprocess.Popen[bytes]) -> None:
    engine.wait()
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    parser = argparse.ArgumentParser("mindxtrain serve --to llamacpp", description=__doc__)
    parser.add_argument("--name", required=True)
    parser.add_argument("--host", required=True)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--max-model-len", type=int, required=True)
    parser.add_argument("command", nargs="+", help="llama-server and its arguments, after --")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="mindxtrain-") as private:
        socket = str(Path(private, "llama.sock"))
        environment = {name: value for name, value in os.environ.items() if name not in _KEYS}
        with subprocess.Popen([*given.command, "--host", socket], env=environment) as engine:
            try:
                relay = Relay(socket, given.name, given.max_model_len, _vocabulary_once_ready(engine, socket))
                threading.Thread(target=_end_with, args=[engine], daemon=True).start()
                listen(build_app(given.name, relay.answer, given.host, relay.routes), given.host, given.port)
            finally:
                engine.terminate()


if __name__ == "__main__":
    main()
