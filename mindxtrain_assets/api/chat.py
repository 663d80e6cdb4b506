"""/v1/chat/completions, /v1/models and the two probes."""

import json
import time
import uuid
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import StreamingResponse

from mindxtrain_assets import __version__
from mindxtrain_assets.api.backends import Backend, Backends
from mindxtrain_assets.api.shapes import ChatReply, ChatRequest, Health, Readiness, problems
from mindxtrain_assets.clients.guard.mindxtrain_guard import error_body
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line

DEFAULT_TOKENS = 512


def _with_flat_fields(reply: dict[str, Any], model: str) -> ChatReply:
    choice, usage = reply["choices"][0], reply.get("usage") or {}
    named = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
    flat = {
        "object": "chat.completion",
        "content": choice["message"].get("content") or "",
        "finish_reason": choice.get("finish_reason"),
        "prompt_tokens": usage.get("prompt_tokens"),
        "completion_tokens": usage.get("completion_tokens"),
        "receipt": reply.get("bankml_receipt"),
    }
    return ChatReply.model_validate(named | reply | flat)


async def _relay(reply: httpx2.Response) -> AsyncIterator[bytes]:
    """Whole events only. Some servers end without [DONE], which clients wait for."""
    rest, is_done = b"", False
    try:
        async for piece in reply.aiter_bytes():
            *events, rest = (rest + piece).replace(b"\r\n", b"\n").split(b"\n\n")
            is_done |= any(event.strip() == b"data: [DONE]" for event in events)
            yield b"".join(event + b"\n\n" for event in events)
        yield rest + b"\n\n" if rest.strip() else b""
        yield b"" if is_done or b"[DONE]" in rest else b"data: [DONE]\n\n"
    except httpx2.HTTPError as error:
        fault = error_body(502, f"The backend broke off: {type(error).__name__}.")
        yield f"data: {json.dumps(fault)}\n\n".encode()
    finally:
        await reply.aclose()


def router(backends: Backends) -> APIRouter:
    routes = APIRouter(tags=["chat"])

    async def backend() -> Backend:
        if (found := await backends.current()) is None:
            raise HTTPException(503, "No model is served. Run `mindxtrain serve --to local`.")
        return found

    async def ask(to: Backend, body: dict[str, Any]) -> httpx2.Response:
        headers, client = to.headers | {"Content-Type": "application/json"}, backends.client
        request = client.build_request("POST", f"{to.url}/chat/completions", content=json.dumps(body), headers=headers)
        try:
            reply = await client.send(request, stream=True)
            if reply.status_code != 200 or not body["stream"]:
                await reply.aread()
        except httpx2.HTTPError as error:
            raise HTTPException(503, f"The {to.name} backend failed with {type(error).__name__}.") from None
        if reply.status_code != 200:
            code = {400: 400, 404: 404, 413: 400, 422: 400, 429: 429}.get(reply.status_code, 502)
            wait = {"Retry-After": reply.headers["Retry-After"]} if "Retry-After" in reply.headers else None
            said = one_line(redact(reply.text.replace(to.key or "\0", "[redacted]")[:20_000]), 600)
            raise HTTPException(code, f"The {to.name} backend answered HTTP {reply.status_code}: {said}", wait)
        return reply

    answers: dict = {200: {"content": {"text/event-stream": {}}}} | problems(400, 404, 422, 429, 502, 503)

    @routes.post("/v1/chat/completions", response_model=ChatReply, responses=answers)
    async def chat(request: ChatRequest) -> ChatReply | Response:
        to, given = await backend(), request.model_dump(exclude_none=True)
        length = {} if "max_completion_tokens" in given else {"max_tokens": DEFAULT_TOKENS}
        body = length | to.options | given | {"model": request.model or to.model or "", "stream": bool(request.stream)}
        reply = await ask(to, body)
        if request.stream:
            return StreamingResponse(_relay(reply), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
        try:
            return _with_flat_fields(reply.json(), body["model"])
        except (ValueError, KeyError, IndexError, TypeError, AttributeError):
            raise HTTPException(502, f"The {to.name} backend's reply is no chat completion.") from None

    @routes.get("/v1/models", responses=problems(503))
    async def models() -> dict[str, Any]:
        """The model that answers a request which names none."""
        to = await backend()
        card = {"id": to.model, "object": "model", "created": 0, "owned_by": to.name}
        return {"object": "list", "data": [card] if to.is_ready and to.model else []}

    @routes.get("/health")
    async def health() -> Health:
        to = await backends.current()
        facts = {"backend": to and to.name, "backend_ready": bool(to and to.is_ready), "backend_model": to and to.model}
        return Health.model_validate({"status": "ok", "version": __version__} | facts)

    @routes.get("/readyz", responses={503: {"model": Readiness}})
    async def readyz(response: Response) -> Readiness:
        to = await backends.current()
        response.status_code = 200 if to and to.is_ready else 503
        return Readiness(backend=to.name if to else None, reachable=bool(to and to.is_ready))

    return routes
