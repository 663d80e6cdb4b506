"""Puts a checked request in the terms that llama-server obeys, and its reply in OpenAI's."""

import json
from typing import Any

import httpx2
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from mindxtrain_assets.core.text import one_line
from mindxtrain_assets.model.encoding.rendering import missing_from_prompt
from mindxtrain_assets.release.server.app import Chunks, read_body
from mindxtrain_assets.release.server.prompts import conversation_of, left_out, room_for_answer
from mindxtrain_assets.release.server.protocol import Refusal, json_response
from mindxtrain_assets.release.server.request import ChatRequest, read_request

_AS_THEY_ARE = {"n", "stop", "stream", "top_p", "min_p", "frequency_penalty", "presence_penalty", "logit_bias"}
_SEEDS = 2**32 - 1  # The next number asks for a random seed.


def _refusal(reply: dict[str, Any], status: int) -> Refusal:
    error = reply.get("error")
    said = error.get("message", "") if isinstance(error, dict) else str(error)
    return Refusal(None, f"llama.cpp: {one_line(said)}", status)


def _body(request: ChatRequest) -> dict[str, Any]:
    """All but its length."""
    if any(part.image_url for message in request.messages for part in message.content):
        raise Refusal("messages", "llama.cpp is given no images. Send text only, or serve with --to local.")
    body = request.model_dump(include=_AS_THEY_ARE) | {"temperature": request.heat, "top_k": max(request.top_k, 0)}
    body["messages"] = [
        shown | given.model_dump(include={"tool_calls"} if given.tool_calls else set(), exclude_none=True)
        for shown, given in zip(conversation_of(request)["messages"], request.messages, strict=True)
    ]
    if request.seed is not None:
        body["seed"] = request.seed % _SEEDS
    if request.logprobs:  # It gives none at all where no alternative is asked for.
        body |= {"logprobs": True, "top_logprobs": max(request.top_logprobs, 1)}
    if request.stream_options:
        body["stream_options"] = {"include_usage": request.stream_options.include_usage}
    if (schema := request.response_format.definition) is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    if request.offered:  # It takes a named function for `auto`, so that one is offered alone.
        functions = request.forced or [tool.function for tool in request.offered]
        body["tools"] = [{"type": "function", "function": each.model_dump(exclude_unset=True)} for each in functions]
        body["tool_choice"] = "required" if request.forced else "auto"
        body["parallel_tool_calls"] = request.parallel_tool_calls and not request.forced
    return body


class Relay:
    def __init__(self, socket: str, name: str, limit: int, vocabulary: int) -> None:
        transport = httpx2.AsyncHTTPTransport(uds=socket, limits=httpx2.Limits(max_keepalive_connections=0))
        self.client = httpx2.AsyncClient(transport=transport, base_url="http://localhost", timeout=None)
        self.name, self.limit, self.vocabulary = name, limit, vocabulary
        self.routes = [Route("/tokenize", self._tokenize, methods=["POST"])]

    async def _post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        reply = await self.client.post(path, json=body)
        if not reply.is_success:
            raise _refusal(json.loads(reply.text), 400 if path == "/apply-template" else reply.status_code)
        return dict(json.loads(reply.text))

    async def _prompt_tokens(self, request: ChatRequest, body: dict[str, Any]) -> list[int]:
        prompt = (await self._post("/apply-template", body))["prompt"]
        asked = conversation_of(request)
        asked["tools"] = body.get("tools", [])
        if part := missing_from_prompt(asked, prompt):
            raise left_out(f"the chat template leaves out {part}")
        return list((await self._post("/tokenize", {"content": prompt, "add_special": True}))["tokens"])

    async def _tokenize(self, request: Request) -> Response:
        """The tokens of a chat request's prompt."""
        asked = read_request(await read_body(request), self.name)
        return json_response({"tokens": await self._prompt_tokens(asked, _body(asked))})

    def _as_asked(self, request: ChatRequest, reply: dict[str, Any]) -> dict[str, Any]:
        for choice in reply["choices"]:
            for token in (choice.get("logprobs") or {}).get("content", ()):
                del token["top_logprobs"][request.top_logprobs :]
        return reply | {"model": self.name}

    async def _chunks(self, request: ChatRequest, body: dict[str, Any]) -> Chunks:
        async with self.client.stream("POST", "/v1/chat/completions", json=body) as reply:
            rest = b""
            async for piece in reply.aiter_bytes():
                *lines, rest = (rest + piece).split(b"\n")
                for line in (line for line in lines if line.startswith(b"data: {")):
                    if "error" in (chunk := json.loads(line[6:].decode(errors="replace"))):
                        raise _refusal(chunk, 500)
                    yield self._as_asked(request, chunk)
            if not reply.is_success:
                raise _refusal(json.loads(rest.decode(errors="replace")), reply.status_code)

    async def answer(self, request: ChatRequest) -> dict[str, Any] | Chunks:
        request.refuse_unknown_tokens(self.vocabulary)
        body = _body(request)
        body["max_tokens"] = room_for_answer(request, len(await self._prompt_tokens(request, body)), self.limit)
        if request.stream:
            return self._chunks(request, body)
        return self._as_asked(request, await self._post("/v1/chat/completions", body))
