"""Passes a chat request to a backend, and its reply back."""

import json
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import httpx2
from fastapi import HTTPException, Response

from mindxtrain_assets.api.shapes import ChatReply
from mindxtrain_assets.clients.guard.mindxtrain_guard import error_body
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line
from mindxtrain_assets.release.server import protocol
from mindxtrain_assets.release.serving.chat_backend import Backend

DEFAULT_TOKENS = 512
_OLLAMA_OBEYS = (
    "model", "messages", "stream", "stream_options", "max_tokens", "seed", "stop", "temperature", "top_p", "tools",
    "frequency_penalty", "presence_penalty", "response_format", "reasoning", "reasoning_effort", "logprobs",
    "top_logprobs",
)  # fmt: skip
_LABELS = ("user", "metadata", "safety_identifier", "prompt_cache_key")
_CHANGE_NOTHING: tuple[tuple[str, Any], ...] = (
    ("n", 1), ("tool_choice", "auto"), ("parallel_tool_calls", True), ("logit_bias", {}), ("store", False),
)  # fmt: skip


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


def _mended(event: bytes) -> bytes:
    """A backend may send broken UTF-8, or half of a surrogate pair as an escape."""
    text = event.decode(errors="replace")
    if text.startswith("data:") and "\\ud" in text.lower():
        with suppress(ValueError):
            return protocol.event(json.loads(text.removeprefix("data:")))
    return text.encode() + b"\n\n"


def _for_ollama(body: dict[str, Any]) -> dict[str, Any]:
    """It would ignore the other fields in silence."""
    body = dict(body)
    if "max_completion_tokens" in body:
        body["max_tokens"] = body.pop("max_completion_tokens")
    for name, value in body.items():
        if name not in (*_OLLAMA_OBEYS, *_LABELS) and (name, value) not in _CHANGE_NOTHING:
            why = "ollama would ignore it. Leave it out, or serve with --to local."
            raise protocol.Refusal(name, why, code="unsupported_parameter")
    return body


def refusal(to: Backend, reply: httpx2.Response) -> Response:
    """With the `param` and `code` of the backend's own error, where that has OpenAI's shape."""
    status = {400: 400, 404: 404, 413: 400, 422: 400, 429: 429}.get(reply.status_code, 502)
    text, own = reply.text.replace(to.key or "\0", "[redacted]")[:20_000], {}
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        own = {key: redact(value) for key, value in json.loads(text)["error"].items() if isinstance(value, str)}
    said = one_line(own.get("message") or redact(text), 600)
    body = error_body(status, f"The {to.name} backend answered HTTP {reply.status_code}: {said}", own.get("param"))
    body["error"]["code"] = own.get("code") or body["error"]["code"]
    wait = {"Retry-After": reply.headers["Retry-After"]} if "Retry-After" in reply.headers else None
    return protocol.json_response(body, status, wait)


async def relayed(reply: httpx2.Response) -> AsyncIterator[bytes]:
    """Whole events only. Some servers end without [DONE], which clients wait for."""
    rest, is_done = b"", False
    try:
        async for piece in reply.aiter_bytes():
            *events, rest = (rest + piece).replace(b"\r\n", b"\n").split(b"\n\n")
            is_done |= any(event.strip() == b"data: [DONE]" for event in events)
            yield b"".join(map(_mended, events))
        yield _mended(rest) if rest.strip() else b""
        yield b"" if is_done or b"[DONE]" in rest else b"data: [DONE]\n\n"
    except httpx2.HTTPError as error:
        fault = error_body(502, f"The backend broke off: {type(error).__name__}.")
        yield f"data: {json.dumps(fault)}\n\n".encode()
    finally:
        await reply.aclose()


async def ask(client: httpx2.AsyncClient, to: Backend, body: dict[str, Any]) -> httpx2.Response:
    """A stream is left open. Any other reply is read."""
    headers = to.headers | {"Content-Type": "application/json"}
    request = client.build_request("POST", f"{to.url}/chat/completions", content=json.dumps(body), headers=headers)
    try:
        reply = await client.send(request, stream=True)
        if reply.status_code != 200 or not body["stream"]:
            await reply.aread()
    except httpx2.HTTPError as error:
        raise HTTPException(503, f"The {to.name} backend failed with {type(error).__name__}.") from None
    return reply


async def ask_within_default(client: httpx2.AsyncClient, to: Backend, body: dict[str, Any]) -> httpx2.Response:
    """Where the context has no room for the default length, the rest of the context is the limit."""
    body = _for_ollama(body) if to.name == "ollama" else body
    if body.keys() & {"max_tokens", "max_completion_tokens"}:
        return await ask(client, to, body)
    reply = await ask(client, to, body | {"max_tokens": DEFAULT_TOKENS})
    is_too_long = reply.status_code == 400 and "context_length_exceeded" in reply.text
    return await ask(client, to, body) if is_too_long else reply


def completion_in(to: Backend, reply: httpx2.Response, model: str) -> dict[str, Any]:
    try:
        return _with_flat_fields(json.loads(reply.text), model).model_dump()
    except (ValueError, KeyError, IndexError, TypeError, AttributeError):
        raise HTTPException(502, f"The {to.name} backend's reply is no chat completion.") from None
