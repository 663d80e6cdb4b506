"""Puts a streamed answer together while it is passed on."""

import json
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from mindxtrain_assets.api.relay import relayed
from mindxtrain_assets.release.server import protocol


class Streamed:
    def __init__(self, reply: httpx2.Response, call: str, model: str) -> None:
        self.reply, self.names = reply, {"id": call, "model": model}
        self.finish_reason: str | None = None
        self.has_failed = False
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._calls: dict[int, dict[str, str]] = defaultdict(lambda: defaultdict(str))

    @property
    def message(self) -> dict[str, Any]:
        """Of the first choice."""
        calls = [
            {"id": call["id"], "type": "function", "function": {key: call[key] for key in ("name", "arguments")}}
            for _, call in sorted(self._calls.items())
        ]
        texts = {key: "".join(pieces) for key, pieces in self._texts.items()}
        return {"role": "assistant", "content": None, **texts} | ({"tool_calls": calls} if calls else {})

    def _take(self, choice: dict[str, Any]) -> None:
        delta, self.finish_reason = choice.get("delta") or {}, choice.get("finish_reason") or self.finish_reason
        for key in filter(delta.get, ("content", "reasoning_content")):
            self._texts[key].append(str(delta[key]))
        for piece in delta.get("tool_calls") or ():
            call, function = self._calls[piece.get("index", 0)], piece.get("function") or {}
            call["id"] = piece.get("id") or call["id"]
            call["name"] += function.get("name") or ""
            call["arguments"] += function.get("arguments") or ""

    def _under_our_name(self, event: bytes) -> bytes:
        try:
            if "error" in (chunk := json.loads(event.removeprefix(b"data:"))):
                self.has_failed = True
                return event + b"\n\n"
            for choice in chunk["choices"]:
                self._take(choice) if not choice.get("index") else None
            return protocol.event(chunk | self.names)
        except (ValueError, KeyError, TypeError, AttributeError):  # A comment, or the end.
            return event + b"\n\n"

    async def events(self) -> AsyncIterator[bytes]:
        """All but the last, `DONE`."""
        async for piece in relayed(self.reply):
            events = (event for event in piece.split(b"\n\n") if event.strip() not in (b"", protocol.DONE.strip()))
            if passed_on := b"".join(map(self._under_our_name, events)):
                yield passed_on
