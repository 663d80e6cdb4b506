"""One answer on its way from the decoder to the client."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from mindxtrain_assets.model.encoding.dialect import Delta, Reader
from mindxtrain_assets.model.engine.decoding.decoder import Request
from mindxtrain_assets.release.server.sampling import Odds, Sampler
from mindxtrain_assets.release.server.text import Speller, StopStrings


@dataclass(eq=False)
class PicturedRequest(Request):
    images: tuple[str, ...] = ()


@dataclass
class Update:
    """What one step added to an answer."""

    index: int
    deltas: list[Delta] = field(default_factory=list)
    odds: list[tuple[int, Odds]] = field(default_factory=list)
    finish_reason: str | None = None


@dataclass(eq=False)
class Choice:
    """All but `is_over` belongs to the decoder's thread. Setting that cancels it."""

    index: int
    request: PicturedRequest
    sampler: Sampler | None
    speller: Speller
    stops: StopStrings
    reader: Reader
    unspelled: Collection[int]
    """Tokens that are no part of the text."""
    ends_at_a_call: bool
    send: Callable[[Update | Exception], Any]
    is_over: bool = False
    tokens_read: int = 0
    _odds: list[tuple[int, Odds]] = field(default_factory=list)
    """Of the tokens whose text is held back."""

    def __post_init__(self) -> None:
        self.request.choose = self._choose if self.sampler else None

    def fail(self, error: Exception) -> None:
        self.is_over = True
        self.send(error)

    def _choose(self, logits_V: Tensor) -> int:
        """A failure ends this answer, and not the step that it shares with others."""
        assert self.sampler
        try:
            return self.sampler.choose(logits_V.float().cpu().numpy())
        except Exception as error:
            self.fail(error)
            return next(iter(self.request.stop))

    def _read(self, token: int, update: Update) -> None:
        self.tokens_read += 1
        is_end = token in self.request.stop
        is_last = is_end or self.tokens_read == self.request.most
        text = "" if is_end or token in self.unspelled else self.speller.add(token)
        text = self.stops.add(text + self.speller.rest() if is_last else text, is_last)
        if self.sampler and self.sampler.odds and not is_end:
            self._odds.append((token, self.sampler.odds[self.tokens_read - 1]))
        if text or (is_last and not self.stops.is_stopped):
            update.odds, self._odds = update.odds + self._odds, []
        update.deltas += self.reader.read(text, is_last or self.stops.is_stopped)
        if self.reader.calls and (is_end or (self.ends_at_a_call and not is_last)):
            update.finish_reason = "tool_calls"
        elif is_last or self.stops.is_stopped:
            update.finish_reason = "stop" if is_end or self.stops.is_stopped else "length"

    def advance(self) -> None:
        """Sends on what the decoder has added."""
        update = Update(self.index)
        try:
            for token in self.request.answer[self.tokens_read :]:
                if not (self.is_over or update.finish_reason):
                    self._read(token, update)
        except Exception as error:
            return self.fail(error)
        if update.finish_reason:
            self.is_over = True
        if update.deltas or update.odds or update.finish_reason:
            self.send(update)
