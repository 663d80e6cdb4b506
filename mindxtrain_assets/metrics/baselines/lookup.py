"""Repeats the answer of the most similar training row, with the prompt's own values copied in."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from scipy.sparse import hstack
from sklearn.feature_extraction.text import TfidfVectorizer

from mindxtrain_assets.data.conversation import Message
from mindxtrain_assets.metrics.baselines.copying import Copier
from mindxtrain_assets.metrics.baselines.known import Known
from mindxtrain_assets.metrics.exchanges import prompt_text
from mindxtrain_assets.metrics.questions import Question
from mindxtrain_assets.metrics.samples import Reply

MOST_TIES, CHUNK = 128, 64
_DIGITS = re.compile(r"\d+")


def _views(prompts: Sequence[list[Message]], keeps_numbers: bool) -> list[list[str]]:
    """Each prompt whole, and its last turn, which in a long conversation says the most."""
    views = [[f"asked {prompt_text(turns)}" for turns in each] for each in (prompts, [own[-1:] for own in prompts])]
    return views if keeps_numbers else [[_DIGITS.sub("0", text) for text in view] for view in views]


class Lookup:
    """Looks among the same agent's rows, if any. Of equally similar ones, the nearest in numbers, then the newest."""

    def __init__(self, known: Sequence[Known]) -> None:
        self.known = sorted(known, key=lambda each: each.first_seen, reverse=True)
        self.agents, self.dates = (
            np.array([getattr(each, key) for each in self.known]) for key in ("agent", "first_seen")
        )
        self._copier = cache(Copier)

    def _similarities(self, questions: Sequence[Question], keeps_numbers: bool) -> Iterator[np.ndarray]:
        parts = [TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True) for _ in range(2)]
        known, asked = (
            _views(each, keeps_numbers) for each in ([k.asked for k in self.known], [q.messages for q in questions])
        )
        index = hstack([part.fit_transform(view) for part, view in zip(parts, known, strict=True)], "csr").T.tocsr()
        queries = hstack([part.transform(view) for part, view in zip(parts, asked, strict=True)], "csr")
        for start in range(0, len(questions), CHUNK):
            yield from (queries[start : start + CHUNK] @ index).toarray()

    def _candidates(self, question: Question, only_the_last_dream: bool) -> np.ndarray:
        allowed = own if (own := self.agents == question.agent).any() else ~own
        if only_the_last_dream:
            earlier = allowed & (self.dates < (question.first_seen or "~"))
            allowed = earlier & (self.dates == self.dates[earlier][0]) if earlier.any() else allowed
        return np.flatnonzero(allowed)

    def _reply(self, question: Question, similarity: np.ndarray, only_the_last_dream: bool) -> Reply:
        candidates, prompt = self._candidates(question, only_the_last_dream), prompt_text(question.messages)
        ties = candidates[similarity[candidates] >= similarity[candidates].max() - 1e-9][:MOST_TIES]
        copiers = [self._copier(self.known[number]) for number in ties]
        return min(copiers, key=lambda copier: copier.distance(prompt)).reply_to(prompt)

    def ways(self, questions: Sequence[Question]) -> Iterator[list[Reply]]:
        """The replies of each way to look: with numbers as words or as quantities, in all dreams or in the last."""
        for keeps_numbers in (True, False):
            choices = (False, True) if self.dates[0] else (False,)
            pairs = zip(questions, self._similarities(questions, keeps_numbers), strict=True)
            replies = [[self._reply(question, similarity, last) for last in choices] for question, similarity in pairs]
            yield from map(list, zip(*replies, strict=True))
