"""The one way in: what a server needs before it listens, and how another program gets our middleware."""

import os
from pathlib import Path

from mindxtrain_assets.clients.guard.mindxtrain_guard import HOST, KEY
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import is_loopback

API_KEY, UI_KEY, SERVE_KEY = "MINDXTRAIN_API_KEY", "MINDXTRAIN_UI_KEY", KEY
"""One for each kind of server, as whoever may chat may not train, and whoever may train may not run code."""
VLLM_FLAGS = ("--middleware", "mindxtrain_guard.Guard")
IN_UVICORN = {"MINDXTRAIN_GUARD_UVICORN": "1"}


def require_key(host: str, key: str, variable: str) -> str:
    """Gives the key back. Every server calls it before it listens."""
    if not (key or is_loopback(host)):
        raise InputError(
            f"--host {host} is beyond loopback, where a key is needed. Set {variable}, for instance to what "
            "`openssl rand -hex 32` prints.",
            2,
        )
    return key


def guard_environment(host: str, key: str = "") -> dict[str, str]:
    """For a model server. It holds the key, so it is never shown or stored."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, HOST: host, KEY: key}
