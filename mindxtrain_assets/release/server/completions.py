"""Answers a chat request with the model in this process, whole or in chunks."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from datetime import date
from typing import Any

from mindxtrain_assets.model.encoding.dialect import Delta, Dialect, ForcedCallReader, PlainReader, Reader
from mindxtrain_assets.release.server.app import Chunks
from mindxtrain_assets.release.server.choice import Choice, PicturedRequest, Update
from mindxtrain_assets.release.server.engine import Engine
from mindxtrain_assets.release.server.grammars import Grammars
from mindxtrain_assets.release.server.prompts import prompt_of, room_for_answer
from mindxtrain_assets.release.server.protocol import Refusal
from mindxtrain_assets.release.server.request import ChatRequest
from mindxtrain_assets.release.server.sampling import Sampler, is_plain
from mindxtrain_assets.release.server.text import Speller, StopStrings

Updates = AsyncGenerator[Update, None]


def _joined(deltas: list[Delta]) -> Delta:
    joined: Delta = {}
    for key, value in (item for delta in deltas for item in delta.items()):
        joined[key] = joined[key] + value if key in joined else value
    return joined


def _usage(choices: list[Choice]) -> dict[str, int]:
    asked, made = len(choices[0].request.prompt), sum(choice.tokens_read for choice in choices)
    return {"prompt_tokens": asked, "completion_tokens": made, "total_tokens": asked + made}


class Completions:
    def __init__(self, name: str, engine: Engine) -> None:
        self.name, self.engine, self.encoder = name, engine, engine.encoder
        self.vocabulary: int = engine.config.get_text_config().vocab_size
        self.dialect, self.grammars = Dialect(self.encoder, engine.config), Grammars(self.encoder, self.vocabulary)
        self.stop_tokens = frozenset(self.encoder.stop_tokens)

    def _form(self, request: ChatRequest, prompt: list[int]) -> tuple[list[int], Any, Callable[[], Reader]]:
        """The tokens that are written for the model, the matcher of the rest, and what reads that rest."""
        if request.forced:
            if not (spelling := self.dialect.call_spelling):
                raise Refusal("tool_choice", "this model's calls are not JSON, so none can be forced. Use auto.")
            matcher = self.grammars.for_call(request.forced, spelling.between)
            return spelling.opening, matcher, lambda: ForcedCallReader(spelling.between)
        if (schema := request.response_format.definition) is not None:
            return [], self.grammars.for_json(schema), PlainReader
        if request.offered and not self.dialect.reads_calls:
            why = "this model's calls cannot be told from its text. Use required, or name a function."
            raise Refusal("tool_choice", why)
        tools = [tool.model_dump(exclude_unset=True) for tool in request.offered]
        return [], None, lambda: self.dialect.reader(prompt, tools or None, may_call=request.tool_choice != "none")

    def _choices(self, request: ChatRequest, send: Callable[[Update | Exception], None]) -> list[Choice]:
        request.refuse_unknown_tokens(self.vocabulary)
        if request.logprobs:
            self.grammars.require("logprobs")
        self.encoder.date = date.today().isoformat()
        prompt = prompt_of(request, self.encoder, self.engine.limit)
        opening, matcher, reader = self._form(request, prompt.tokens)
        tokens = prompt.tokens + opening
        most = room_for_answer(request, len(tokens), self.engine.limit)
        return [
            Choice(
                index,
                PicturedRequest(tokens, most, self.stop_tokens, images=prompt.images),
                Sampler(request, index, matcher and matcher.deep_copy()) if matcher or not is_plain(request) else None,
                Speller(self.encoder.spelled),
                StopStrings(request.stop),
                reader(),
                unspelled=self.dialect.special - self.dialect.marks,
                ends_at_a_call=not request.parallel_tool_calls,
                send=send,
            )
            for index in range(request.n)
        ]

    async def _updates(self, choices: list[Choice], arrived: asyncio.Queue[Update | Exception]) -> Updates:
        """The model works only while this is read."""
        self.engine.scheduler.submit(choices)
        try:
            unfinished = len(choices)
            while unfinished:
                if isinstance(update := await arrived.get(), Exception):
                    raise update
                unfinished -= bool(update.finish_reason)
                yield update
        finally:
            for choice in choices:
                choice.is_over = True

    def _token(self, token: int, logprob: float) -> dict[str, Any]:
        data = self.grammars.bytes_of(token)
        return {"token": data.decode(errors="replace"), "logprob": logprob, "bytes": list(data)}

    def _facts(self, request: ChatRequest, update: Update) -> dict[str, Any]:
        content = [
            self._token(token, odds.chosen) | {"top_logprobs": [self._token(*each) for each in odds.best]}
            for token, odds in update.odds
        ]
        logprobs = {"content": content, "refusal": None} if request.logprobs else None
        return {"index": update.index, "logprobs": logprobs, "finish_reason": update.finish_reason}

    def _head(self, kind: str) -> dict[str, Any]:
        return {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": kind, "created": int(time.time()), "model": self.name}

    async def _chunks(self, request: ChatRequest, choices: list[Choice], updates: Updates) -> Chunks:
        with_usage = bool(request.stream_options and request.stream_options.include_usage)
        head = self._head("chat.completion.chunk") | ({"usage": None} if with_usage else {})
        async with aclosing(updates):
            for choice in choices:
                first = {"role": "assistant", "content": ""}
                yield head | {
                    "choices": [{"index": choice.index, "delta": first, "logprobs": None, "finish_reason": None}]
                }
            async for update in updates:
                yield head | {"choices": [self._facts(request, update) | {"delta": _joined(update.deltas)}]}
        if with_usage:
            yield head | {"choices": [], "usage": _usage(choices)}

    async def _whole(self, request: ChatRequest, choices: list[Choice], updates: Updates) -> dict[str, Any]:
        wholes, answers = [Update(choice.index) for choice in choices], []
        async with aclosing(updates):
            async for update in updates:
                whole = wholes[update.index]
                whole.deltas += update.deltas
                whole.odds += update.odds
                whole.finish_reason = update.finish_reason
        for whole in wholes:
            said = _joined(whole.deltas)
            for call in said.get("tool_calls", ()):
                del call["index"]
            message = {"role": "assistant", "content": None if "tool_calls" in said else "", "refusal": None} | said
            answers.append(self._facts(request, whole) | {"message": message})
        return self._head("chat.completion") | {"choices": answers, "usage": _usage(choices)}

    async def answer(self, request: ChatRequest) -> dict[str, Any] | Chunks:
        loop, arrived = asyncio.get_running_loop(), asyncio.Queue[Update | Exception]()

        def send(update: Update | Exception) -> None:
            with suppress(RuntimeError):  # The server is stopping, and its loop has closed.
                loop.call_soon_threadsafe(arrived.put_nowait, update)

        self.engine.scheduler.refuse_if_full(request.n)
        choices = await asyncio.to_thread(self._choices, request, send)
        updates = self._updates(choices, arrived)
        return (
            self._chunks(request, choices, updates) if request.stream else await self._whole(request, choices, updates)
        )
