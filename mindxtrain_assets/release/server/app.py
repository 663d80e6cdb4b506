"""The routes of a server with one model, behind the guard."""

import logging
import time
import traceback
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from mindxtrain_assets.clients.guard.mindxtrain_guard import Guard
from mindxtrain_assets.release.server.protocol import DONE, Refusal, event, json_response, unless_hung_up
from mindxtrain_assets.release.server.request import ChatRequest, read_request

MOST_BODY_BYTES = 32 << 20
Chunks = AsyncGenerator[dict[str, Any], None]
Answerer = Callable[[ChatRequest], Awaitable[dict[str, Any] | Chunks]]
"""Gives a whole completion, or the chunks of a streamed one. Closing those cancels it."""


def failure(error: BaseException) -> Refusal:
    """Logs where it happened. The error's own message may quote a prompt, so that is left out."""
    if isinstance(error, Refusal):
        return error
    logging.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return Refusal(None, f"The server failed with {type(error).__name__}. Its log says where.", 500)


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MOST_BODY_BYTES:
            raise Refusal(None, f"The body is over {MOST_BODY_BYTES} bytes.", 413)
    return bytes(body)


class _Events(StreamingResponse):
    """Chunks as server-sent events. They are closed however the response ends."""

    def __init__(self, chunks: Chunks) -> None:
        self.chunks = chunks
        super().__init__(self._events(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})

    async def _events(self) -> AsyncGenerator[bytes, None]:
        try:
            async for chunk in self.chunks:
                yield event(chunk)
            yield DONE
        except Exception as error:
            yield event(failure(error).body)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self.chunks.aclose()


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        why = f"{error.detail}. This server has POST /v1/chat/completions and GET /v1/models."
        return json_response(Refusal(None, why, error.status_code).body, error.status_code, error.headers)
    return failure(error).response()


def build_app(model: str, answer: Answerer, host: str, more_routes: Sequence[Route] = ()) -> Guard:
    card = {"id": model, "object": "model", "created": int(time.time()), "owned_by": "mindxtrain"}

    async def chat(request: Request) -> Response:
        try:
            asked = read_request(await read_body(request), model)
            reply = await unless_hung_up(request, answer(asked))
        except ClientDisconnect:
            return Response(status_code=499)
        except Exception as error:
            return failure(error).response()
        return json_response(reply) if isinstance(reply, dict) else _Events(reply)

    async def models(request: Request) -> Response:
        return json_response({"object": "list", "data": [card]})

    async def one_model(request: Request) -> Response:
        if request.path_params["name"] != model:
            raise Refusal("model", f"this server has only {model}.", 404, "model_not_found")
        return json_response(card)

    async def health(request: Request) -> Response:
        return json_response({"status": "ok"})

    routes = [
        Route("/v1/chat/completions", chat, methods=["POST"]),
        Route("/v1/models", models),
        Route("/v1/models/{name:path}", one_model),
        Route("/health", health),
        *more_routes,
    ]
    return Guard(Starlette(routes=routes, exception_handlers={HTTPException: _refuse, Refusal: _refuse}), host)
