"""The model server that chat requests go to."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import anyio
import httpx2
from fastapi.concurrency import run_in_threadpool

from mindxtrain_assets.clients.guard import SERVE_KEY
from mindxtrain_assets.clients.http import LOCAL_SERVERS, address_from, options_from, secret_from
from mindxtrain_assets.core.errors import InputError, MindxtrainError
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.release.serve import is_up
from mindxtrain_assets.release.serving.options import Options
from mindxtrain_assets.release.targets import target_named

_FRESH_SECONDS = 2


@dataclass(frozen=True)
class Backend:
    name: str
    url: str
    key: str = field(default="", repr=False)
    model: str | None = None
    is_ready: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}


def new_client(is_direct: bool = True) -> httpx2.AsyncClient:
    """An idle connection is dropped before a server's usual five seconds, so that none is used as it closes."""
    limits, timeout = httpx2.Limits(max_connections=512, keepalive_expiry=3), httpx2.Timeout(600, connect=5)
    return httpx2.AsyncClient(timeout=timeout, limits=limits, trust_env=not is_direct)


def _named(name: str) -> Backend:
    prefix = f"MINDXTRAIN_{name.removesuffix('_compat').upper()}"
    url = address_from(f"{prefix}_BASE_URL", os.environ.get(f"{prefix}_BASE_URL") or LOCAL_SERVERS.get(name, ""))
    return Backend(name, url, secret_from(f"{prefix}_API_KEY"), options=options_from(f"{prefix}_OPTIONS"))


def _from_the_ledger(served: dict[str, Any]) -> Backend:
    options = Options(**served["options"])
    key = target_named(options.to).key_in(options)
    return Backend(options.to, served["url"], key and secret_from(SERVE_KEY, key), served["model"])


class Backends:
    """The one that is named; else the first that answers of those that mindxtrain serves, and of the usual three."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.chosen = os.environ.get("MINDXTRAIN_BACKEND") or os.environ.get("AUTOMINDX_BACKEND") or ""
        if self.chosen not in ("", "served", "openai_compat", *LOCAL_SERVERS):
            raise InputError("MINDXTRAIN_BACKEND: use served, ollama, vllm, bankml or openai_compat.")
        self.named = [_named(name) for name in ([self.chosen] if self.chosen else LOCAL_SERVERS) if name != "served"]
        self.client = new_client()
        self._found: tuple[float, Backend | None] = (-_FRESH_SECONDS, None)
        self._turn = anyio.Lock()

    def _served(self) -> list[Backend]:
        with suppress(MindxtrainError):
            # Another program may have taken the port of a server that has ended, and must not get its key.
            entries = [entry.details for entry in Registry(self.home).read().served.values() if is_up(entry)][::-1]
            return list(map(_from_the_ledger, entries))
        return []

    async def _probed(self, backend: Backend) -> Backend:
        with suppress(httpx2.HTTPError, ValueError, KeyError, TypeError):
            reply = await self.client.get(f"{backend.url}/models", headers=backend.headers, timeout=3)
            models = [str(each["id"]) for each in reply.raise_for_status().json()["data"] or ()]
            return replace(backend, model=backend.model or next(iter(models), None), is_ready=True)
        return backend

    async def _find(self) -> Backend | None:
        served = await run_in_threadpool(self._served)
        own = [each for each in served if self.chosen in ("", "served")]
        named = [replace(each, model=next((e.model for e in served if e.url == each.url), None)) for each in self.named]
        for candidate in own + named:
            if (probed := await self._probed(candidate)).is_ready:
                return probed
        return next(iter(own + named), None)

    async def current(self) -> Backend | None:
        async with self._turn:
            if time.monotonic() - self._found[0] > _FRESH_SECONDS:
                found = await self._find()
                self._found = (time.monotonic(), found)
        return self._found[1]
