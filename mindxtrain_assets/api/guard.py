"""Checks the key and the size of every request, before any route reads it."""

import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mindxtrain_assets.api.settings import Settings
from mindxtrain_assets.core.text import is_loopback

PROBES = ("/health", "/readyz")


def _is_local(address: str) -> bool:
    try:
        return is_loopback(urlsplit(address).hostname or "")
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings = app, settings

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        if path in PROBES:
            return None
        if key := self.settings.key:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), key.encode()):
                return None
            detail = "Send the header Authorization: Bearer <MINDXTRAIN_API_KEY>."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        # Without a key, a web page in the operator's browser could otherwise reach loopback.
        if _is_local(f"//{headers.get('host', '')}") and _is_local(headers.get("origin", "//localhost")):
            return None
        return JSONResponse({"detail": "Without MINDXTRAIN_API_KEY, only this machine may call. Set one."}, 403)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(scope["path"], Headers(scope=scope)):
            return await refusal(scope, receive, send)
        body, most = bytearray(), self.settings.max_body_bytes
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > most:
                return await JSONResponse({"detail": f"The body is over {most} bytes."}, 413)(scope, receive, send)
            if not message.get("more_body"):
                break
        else:
            return None
        waiting: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self.app(scope, replay, send)
