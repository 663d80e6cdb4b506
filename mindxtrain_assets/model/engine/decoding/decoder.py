"""Answers many requests at once. Each gets the tokens that it would get alone, one at a time, without a cache."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from mindxtrain_assets.model.engine.decoding.attention import CachedLayout
from mindxtrain_assets.model.engine.decoding.drafts import Drafter, Ngrams
from mindxtrain_assets.model.engine.decoding.prefix_cache import Path, PrefixCache

_HIDDEN = "hidden"
# In the time of one more token in a step: what each request's attention costs, and what a step costs as a whole.
_REQUEST_COST, _STEP_COST = 1, 24
_MOST_LOGIT_ROWS = 256


class CachedModel(Protocol):
    model: Any

    def over_cache(self, layout: CachedLayout) -> Tensor:
        """The final hidden state of each new token."""

    def logits(self, hidden_UD: Tensor) -> Tensor: ...


@dataclass(eq=False)
class Request:
    prompt: Sequence[int]
    most: int
    """New tokens, at least 1. With the prompt, they must fit the cache."""
    stop: Collection[int] = ()
    choose: Callable[[Tensor], int] | None = None
    """From logits to the next token. It is called once for each token of the answer, in order. None is greedy."""
    answer: list[int] = field(default_factory=list)
    """So far. It ends with the stop token, if it reached one."""
    ngrams: Ngrams = field(default_factory=Ngrams, repr=False)

    @property
    def is_done(self) -> bool:
        return len(self.answer) >= self.most or (bool(self.answer) and self.answer[-1] in self.stop)


class Decoder:
    """Requests may join and leave between steps. The model's weights must not change while it lives."""

    def __init__(self, runner: CachedModel, capacity: int, step_tokens: int, speculates: bool = True) -> None:
        """The cache holds `capacity` tokens. A step computes at most `step_tokens`, so a long prompt takes several."""
        self.runner, self.cache, self.step_tokens = runner, PrefixCache(capacity), step_tokens
        self.drafter = Drafter() if speculates else None
        self.requests: list[Request] = []
        """The unfinished ones, in the order in which they are served. To cancel one, remove it."""
        self.computed_tokens = 0

    def add(self, request: Request) -> Request:
        if not (request.prompt and 0 < request.most <= self.cache.capacity - len(request.prompt)):
            raise ValueError(f"A request needs a prompt, and must fit in {self.cache.capacity} tokens.")
        if self.drafter:
            request.ngrams.learn(request.prompt, 0)
        self.requests.append(request)
        return request

    def expect(self, tokens: Sequence[int], start: int) -> None:
        """Shows it an answer that begins at `start`, to draft from. That changes its speed, and never its answers."""
        if self.drafter:
            self.drafter.shared.learn(tokens, start)

    def _compute(self, paths: Sequence[Path]) -> list[list[int]]:
        laid, extension = self.cache.extend(paths, self.step_tokens)
        if extension.tokens:
            layout = CachedLayout(self.cache, extension, self.runner.model.device)
            try:
                hidden_TD = self.runner.over_cache(layout)
            except BaseException:  # The new slots hold no keys.
                self.cache.clear()
                raise
            self.cache.store(_HIDDEN, hidden_TD).index_copy_(0, layout.slots_T, hidden_TD)
            self.computed_tokens += len(extension.tokens)
        return laid

    @torch.no_grad()
    def read(self, paths: Sequence[Path], starts: Sequence[int]) -> Tensor:
        """The hidden states of each path from its start on, one after another. Their distinct tokens must fit."""
        while list(map(len, laid := self._compute(paths))) != list(map(len, paths)):
            pass
        return self.cache.read(_HIDDEN, [slot for slots, at in zip(laid, starts, strict=True) for slot in slots[at:]])

    def _plan(self) -> list[tuple[Request, list[int], list[int]]]:
        """The requests that fit the cache together, each with its tokens so far and a draft of the next."""
        plan, room, rows = [], self.cache.capacity, _MOST_LOGIT_ROWS
        # A drafted token pays if it is likely enough to save a step's share.
        least_chance = 1 / (1 + _REQUEST_COST + _STEP_COST / len(self.requests))
        for request in self.requests:
            tokens = [*request.prompt, *request.answer]
            if (room := room - len(tokens)) < 0:
                break
            most = min(request.most - len(request.answer) - 1, room, rows)
            draft = self.drafter.draft(request.ngrams, tokens, most, least_chance) if self.drafter else []
            room, rows = room - len(draft), rows - len(draft)
            plan.append((request, tokens, draft))
        return plan

    @torch.no_grad()
    def step(self) -> list[Request]:
        """One forward pass. Returns the requests whose answers grew, which they may do by several tokens."""
        plan = self._plan()
        laid = self._compute([tokens + draft for _, tokens, draft in plan])
        ends = [slots[len(tokens) - 1 :] for slots, (_, tokens, _) in zip(laid, plan, strict=True)]
        if not any(ends):
            return []
        logits_UV = self.runner.logits(self.cache.read(_HIDDEN, [slot for end in ends for slot in end]))
        best, first = logits_UV.argmax(-1).tolist(), 0
        for (request, tokens, draft), end in zip(plan, ends, strict=True):
            for row, guess in zip(range(first, first + len(end)), [*draft, None], strict=False):
                tokens.append(token := request.choose(logits_UV[row]) if request.choose else best[row])
                request.answer.append(token)
                if self.drafter:
                    self.drafter.learn_last(request.ngrams, tokens)
                if token != guess or request.is_done:
                    break
            first += len(end)
        self.requests = [request for request in self.requests if not request.is_done]
        return [request for (request, _, _), end in zip(plan, ends, strict=True) if end]

    def finish(self) -> None:
        while self.requests:
            self.step()
