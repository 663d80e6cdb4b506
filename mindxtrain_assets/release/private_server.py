"""A model server that only the program which started it can call: the gateway's, the console's and MCP's.

It has a free port on loopback, a random key and a folder in `servers/`, and is not in the ledger. Verifying and
checking load the model, so they run in a process of their own, which is this module.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import psutil

from mindxtrain_assets.clients import process
from mindxtrain_assets.clients.guard import SERVE_KEY
from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.core.home import make_private
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, find_generation
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.release import serve
from mindxtrain_assets.release.candidate import base_of, refuse_tainted
from mindxtrain_assets.release.serving import launched
from mindxtrain_assets.release.serving.handover import OWNER
from mindxtrain_assets.release.serving.options import Options

SERVERS = "servers"


@dataclass(frozen=True)
class Model:
    generation: str
    is_base: bool = False
    """Whether it is the base model of that generation."""

    @property
    def name(self) -> str:
        return "base" if self.is_base else self.generation


def is_tainted(registry: Registry, model: Model) -> bool:
    """One whose records cannot be read is not known to be clean."""
    run = RunFolder(registry.home, model.generation)
    try:
        if model.is_base and registry.kept.weights:
            return bool(registry.kept.taint_of(set(read_pin(run.of("base_model")).files.values())))
        return not model.is_base and bool(registry.taint(run))
    except (MindxtrainError, OSError):
        return True


@dataclass(frozen=True)
class PrivateServer:
    url: str
    served_as: str
    key: str = field(repr=False)
    scratch: Path

    def is_running(self) -> bool:
        return any(map(launched.running, self.scratch.glob("serve/*")))

    def stop(self) -> None:
        _end(self.scratch)


def _end(scratch: Path) -> None:
    for folder in scratch.glob("serve/*"):
        launched.end(folder)
    shutil.rmtree(scratch, ignore_errors=True)


def end_orphans(home: Path) -> None:
    """Those of a program that was killed. A folder's name begins with its owner's process id."""
    for scratch in home.glob(f"{SERVERS}/[0-9]*-*"):
        if not psutil.pid_exists(int(scratch.name.partition("-")[0])):
            _end(scratch)


def start(home: Path, model: Model, options: Options) -> PrivateServer:
    """Returns once it answers as its checkpoint does."""
    make_private(home)
    (home / SERVERS).mkdir(exist_ok=True, mode=0o700)
    scratch, key = Path(mkdtemp(prefix=f"{os.getpid()}-", dir=home / SERVERS)), secrets.token_hex(32)
    order = {
        "home": str(home),
        "scratch": str(scratch),
        "model": vars(model),
        "options": options.model_dump(mode="json"),
    }
    done = subprocess.run(
        [sys.executable, "-P", "-m", __spec__.name],
        input=json.dumps(order),
        env=os.environ | {SERVE_KEY: key, OWNER: str(os.getpid())},
        capture_output=True,
        text=True,
    )
    with suppress(ValueError, IndexError):
        if "url" in (said := json.loads(done.stdout.splitlines()[-1])):
            return PrivateServer(said["url"], said["model"], key, scratch)
        _end(scratch)
        raise MindxtrainError(said["error"], said["exit_code"])
    _end(scratch)
    raise MindxtrainError(f"The server of {model.name} did not start: its check ended with code {done.returncode}.")


def _launch(order: dict[str, Any]) -> dict[str, Any]:
    model, home = Model(**order["model"]), Path(order["home"])
    run = find_generation(home, model.generation)
    options = Options(**order["options"] | {"host": "127.0.0.1", "port": process.free_port(), "tag": "model"})
    candidate = base_of(run, run.recipe()) if model.is_base else serve.choose(home, run.path, run.recipe(), options)
    refuse_tainted(candidate)
    (target := serve.target_for(replace(candidate, scratch=Path(order["scratch"])), options, print)).prepare()
    return dict(target.launch())


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that a server that is starting is ended too.
    try:
        print(json.dumps(_launch(json.load(sys.stdin))))
    except MindxtrainError as error:
        print(json.dumps({"error": str(error), "exit_code": error.exit_code}))
