"""The API's connection to the chat backend."""

import time
from pathlib import Path

import anyio
import httpx2
from fastapi.concurrency import run_in_threadpool

from mindxtrain_assets.release.serving.chat_backend import Backend, BackendFinder

_FRESH_SECONDS = 2


def new_client(is_direct: bool = True) -> httpx2.AsyncClient:
    """An idle connection is dropped before a server's usual five seconds, so that none is used as it closes."""
    limits, timeout = httpx2.Limits(max_connections=512, keepalive_expiry=3), httpx2.Timeout(600, connect=5)
    return httpx2.AsyncClient(timeout=timeout, limits=limits, trust_env=not is_direct)


class Backends:
    def __init__(self, home: Path) -> None:
        self.finder, self.client = BackendFinder(home), new_client()
        self._found: tuple[float, Backend | None] = (-_FRESH_SECONDS, None)
        self._turn = anyio.Lock()

    async def current(self) -> Backend | None:
        async with self._turn:
            if time.monotonic() - self._found[0] > _FRESH_SECONDS:
                found = await run_in_threadpool(self.finder.find)
                self._found = (time.monotonic(), found)
        return self._found[1]
