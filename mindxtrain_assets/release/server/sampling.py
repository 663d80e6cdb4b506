"""From logits to the next token of one answer, as the request says. V is the vocabulary."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mindxtrain_assets.release.server.protocol import Refusal
from mindxtrain_assets.release.server.request import ChatRequest

Floats = NDArray[np.floating[Any]]
_GREEDY_BELOW = 1e-5


@dataclass(frozen=True)
class Odds:
    """The model's own log-probabilities at one token, before any bias, penalty, grammar or temperature."""

    chosen: float
    best: list[tuple[int, float]]


def is_plain(request: ChatRequest) -> bool:
    """Whether each token is simply the likeliest, and nobody asks how likely."""
    bends = request.logit_bias or request.frequency_penalty or request.presence_penalty
    return request.heat < _GREEDY_BELOW and not (bends or request.logprobs)


def _odds(logits_V: Floats, token: int, count: int) -> Odds:
    shifted_V = logits_V - logits_V.max()
    logs_V = np.maximum(shifted_V - np.log(np.exp(shifted_V).sum()), -9999.0)  # JSON has no infinity.
    best = np.argpartition(-logs_V, count)[:count].tolist() if count else []
    return Odds(float(logs_V[token]), sorted(((each, float(logs_V[each])) for each in best), key=lambda e: -e[1]))


class Sampler:
    """`matcher` is llguidance's, where the answer must follow a grammar. Each `index` draws its own numbers."""

    def __init__(self, request: ChatRequest, index: int, matcher: Any = None) -> None:
        self.request, self.matcher = request, matcher
        self.random = np.random.default_rng(None if request.seed is None else [request.seed % 2**64, index])
        self.biased = np.array(list(map(int, request.logit_bias)), dtype=np.int64)
        self.biases = np.array(list(request.logit_bias.values()))
        self.counts = Counter[int]()
        self.odds: list[Odds] = []

    def _scores(self, logits_V: Floats) -> Floats:
        request, scores_V = self.request, logits_V.astype(np.float64)
        scores_V[self.biased] += self.biases
        if self.counts and (request.frequency_penalty or request.presence_penalty):
            counts = np.array(list(self.counts.values()))
            scores_V[list(self.counts)] -= request.frequency_penalty * counts + request.presence_penalty
        if self.matcher:
            allowed_V = np.frombuffer(self.matcher.compute_logit_bias(), np.uint8)[: len(scores_V)]
            scores_V[allowed_V == 0] = -np.inf
        return scores_V

    def _draw(self, scores_V: Floats) -> int:
        request = self.request
        weights_V = np.exp((scores_V - scores_V.max()) / request.heat)
        least = request.min_p
        if request.top_k > 0 or request.top_p < 1:
            ranked = np.sort(weights_V)[::-1][: request.top_k if request.top_k > 0 else None]
            sums = ranked.cumsum()
            least = max(least, ranked[np.searchsorted(sums, request.top_p * sums[-1])])
        sums_V = np.where(weights_V >= least, weights_V, 0).cumsum()
        return int(np.searchsorted(sums_V, self.random.random() * sums_V[-1], side="right"))

    def choose(self, logits_V: Floats) -> int:
        scores_V = self._scores(logits_V)
        if np.isnan(scores_V.max()):
            raise Refusal(None, "The model's logits are not numbers. Serve it with another --dtype.", 500)
        token = int(scores_V.argmax()) if self.request.heat < _GREEDY_BELOW else self._draw(scores_V)
        if self.matcher and not self.matcher.consume_token(token):
            param = "tools" if self.request.forced else "response_format"
            raise Refusal(param, "the schema is too complex to follow. Simplify it.")
        self.counts[token] += 1
        if self.request.logprobs:
            self.odds.append(_odds(logits_V, token, self.request.top_logprobs))
        return token
