"""OpenAI's protocol over HTTP: errors, JSON that is always valid UTF-8, events, and clients that hang up."""

import asyncio
import json
import re
from collections.abc import Awaitable, Iterator, Mapping
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from mindxtrain_assets.clients.guard.mindxtrain_guard import error_body

T = TypeVar("T")
DONE = b"data: [DONE]\n\n"
_SURROGATE = re.compile("[\ud800-\udfff]")


def json_bytes(value: Any) -> bytes:
    """Half of a surrogate pair, which UTF-8 cannot hold, becomes U+FFFD."""
    return _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)).encode()


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json_bytes(value), status, headers, "application/json")


def event(value: Any) -> bytes:
    return b"data: " + json_bytes(value) + b"\n\n"


class Refusal(Exception):
    """An error in OpenAI's shape. `param` is the request's field that is at fault."""

    def __init__(self, param: str | None, why: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(f"{param}: {why}" if param else why)
        self.param, self.status, self.code = param, status, code

    @property
    def body(self) -> dict[str, Any]:
        body = error_body(self.status, str(self), self.param)
        body["error"]["code"] = self.code or body["error"]["code"]
        return body

    def response(self) -> Response:
        return json_response(self.body, self.status)


def _texts(body: Any) -> Iterator[tuple[str, str]]:
    """Each key and string, with its dotted place."""
    waiting = [("", body)]
    while waiting:
        place, value = waiting.pop()
        if isinstance(value, str):
            yield place.lstrip("."), value
        elif isinstance(value, dict):
            waiting += [(f"{place}.{key}", each) for key, inner in value.items() for each in (key, inner)]
        elif isinstance(value, list):
            waiting += [(f"{place}.{number}", inner) for number, inner in enumerate(value)]


def refuse_broken_text(body: Any) -> None:
    for place, text in _texts(body):
        if half := _SURROGATE.search(text):
            why = f"U+{ord(half[0]):04X} is half of a character, such as an emoji. Cut text between characters."
            raise Refusal(place, why, code="invalid_unicode")


async def unless_hung_up(request: Request, work: Awaitable[T]) -> T:
    """Cancels the work when the client leaves. The request's body must have been read."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, listening = asyncio.ensure_future(work), asyncio.ensure_future(hang_up())
    try:
        await asyncio.wait([working, listening], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise Refusal(None, "The client hung up.", 499)
        return working.result()
    finally:
        working.cancel()
        listening.cancel()
