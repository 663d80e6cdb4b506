"""ASGI middleware that stands before every route and websocket of every server that mindxtrain starts.

vLLM and SGLang load this file into a Python of their own, so it imports only the standard library.
"""

import base64
import hmac
import json
import os
import socket
from collections.abc import Awaitable, Callable, Collection, Mapping, MutableMapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any
from urllib.parse import urlsplit

Message = MutableMapping[str, Any]
Send = Callable[[Message], Awaitable[None]]
HOST, KEY, ALLOWED_HOSTS = "MINDXTRAIN_GUARD_HOST", "MINDXTRAIN_SERVE_KEY", "MINDXTRAIN_ALLOWED_HOSTS"
PROBES = ("/health", "/readyz")
"""Need no key."""
_NOT_IN_A_FRAME = (b"x-frame-options", b"SAMEORIGIN")


def _address(name: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(name)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def _is_loopback(name: str) -> bool:
    return address.is_loopback if (address := _address(name)) else name == "localhost"


def _site(url: str) -> tuple[str, int | None]:
    """Host and port; None for a default port. The host is empty where there is no such thing, as in `null`."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if "@" not in parts.netloc:
            return parts.hostname or "", None if parts.port in (80, 443) else parts.port
    return "", None


def _is_from_a_login_proxy(scope: Message, headers: Mapping[str, str]) -> bool:
    """Whether it came through the proxy of docs/api.md, which passes on a name that we cannot know.

    A page that has pointed its own name at this machine can add a login. It cannot set `Connection`, and although
    its websocket has that header, the page is never https, as we speak no TLS.
    """
    has_login = headers.get("authorization", "").lower().startswith("basic ")
    is_socket = scope["type"] == "websocket" or "upgrade" in headers
    is_no_page = not is_socket or headers.get("origin", "").startswith("https://")
    return has_login and headers.get("connection") == "upgrade" and is_no_page


def _key_in(authorization: str) -> bytes:
    """A bearer token, or the password of a browser's login."""
    scheme, _, given = authorization.partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(given).partition(b":")[2]
    return given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def error_body(status: int, message: str, param: Any = None) -> dict[str, Any]:
    """OpenAI's `error`, and FastAPI's `detail`."""
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
    return {"error": {"message": message, "type": kind, "param": param, "code": code}, "detail": message}


class Guard:
    """Refuses foreign hosts and origins, and asks for the key. `host` is the one that the server listens on."""

    def __init__(
        self,
        app: Any,
        host: str | None = None,
        key: str | None = None,
        probes: Collection[str] = PROBES,
        scheme: str = "Bearer",
    ) -> None:
        self.app, self.probes, self.scheme = app, probes, scheme
        self.key = os.environ.get(KEY, "") if key is None else key
        host = (host or os.environ.get(HOST) or "localhost").lower()
        self.is_exposed = not _is_loopback(host)
        listed = os.environ.get(ALLOWED_HOSTS, "").replace(",", " ").split()
        self.names = {_site(name if "//" in name else f"//{name}")[0] for name in listed}
        if self.is_exposed:
            self.names |= {host, socket.gethostname().lower()}

    def _is_our_name(self, name: str) -> bool:
        """Nobody can point a number elsewhere, and one that is not ours may be a router's."""
        return _is_loopback(name) or name in self.names or (self.is_exposed and _address(name) is not None)

    def _refusal(self, scope: Message) -> tuple[int, str] | None:
        headers: dict[str, str] = {}
        for name, value in ((name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]):
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        site = _site(f"//{headers.get('host', '')}")
        if not site[0] or not (self._is_our_name(site[0]) or _is_from_a_login_proxy(scope, headers)):
            return 403, f"This server does not answer to that Host. If the name is yours, add it to {ALLOWED_HOSTS}."
        # A link or an image sends no Origin. Another port of this machine is another site.
        pages = (_site(headers[name]) for name in ("origin", "referer") if name in headers)
        if any(page != site for page in pages) or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return 403, "Another site's page may not call this server. Type its address in yourself."
        if scope["path"].endswith("/graphql") and scope.get("method") in ("GET", "HEAD") and scope["query_string"]:
            return 403, "Send GraphQL by POST."  # Dagster would run a mutation from a link.
        if not self.key:
            reached_at = _address((scope.get("server") or [""])[0])
            return (
                (403, "Beyond loopback, this server needs a key.")
                if reached_at and not reached_at.is_loopback
                else None
            )
        is_probe = scope["type"] == "http" and scope["path"] in self.probes
        if is_probe or hmac.compare_digest(_key_in(headers.get("authorization", "")), self.key.encode()):
            return None
        return 401, "Send the header Authorization: Bearer KEY, or log in with the key as the password."

    async def __call__(self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Send) -> None:
        async def send_unframed(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", ()), _NOT_IN_A_FRAME]}
            await send(message)

        if scope["type"] == "lifespan" or not (refusal := self._refusal(scope)):
            await self.app(scope, receive, send_unframed)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})  # Before it is accepted, this is HTTP 403.
        else:
            status, body = refusal[0], json.dumps(error_body(*refusal)).encode()
            headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
            if status == 401:
                headers.append((b"www-authenticate", f'{self.scheme} realm="mindxtrain"'.encode()))
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body})


def guard_uvicorn(
    extend: Callable[[Any], Any] = lambda app: app, beside: Callable[[Any], Any] = lambda app: app, **settings: Any
) -> None:
    """Guards whatever uvicorn serves in this process, for programs that take no middleware.

    `extend` adds routes behind the guard, and `beside` routes that have a guard of their own.
    """
    import uvicorn

    load = uvicorn.Config.load

    def load_guarded(config: Any) -> None:
        load(config)
        config.loaded_app = beside(Guard(extend(config.loaded_app), **{"host": config.host} | settings))

    uvicorn.Config.load = load_guarded  # type: ignore[method-assign, assignment]
