"""Guesses how an answer goes on, from its own prompt and from earlier answers. The model then checks each guess."""

from collections import defaultdict
from collections.abc import Sequence

ORDERS = (8, 4, 2, 1)
"""How many of the last tokens are looked up, most first."""
LONGEST_DRAFT = 15
_MOST_SHARED = 200_000
Kind = tuple[int, bool, bool]
"""Of a guess: its order, whether it is from the request's own text, and whether that always went on so."""


class Ngrams:
    """The token that last followed each n-gram, and whether no other ever has."""

    def __init__(self) -> None:
        self.next: dict[tuple[int, ...], tuple[int, bool]] = {}

    def learn(self, tokens: Sequence[int], start: int) -> None:
        for at in range(max(start, 1), len(tokens)):
            token = tokens[at]
            for order in ORDERS:
                if order <= at:
                    before = self.next.get(gram := tuple(tokens[at - order : at]), (token, True))
                    self.next[gram] = (token, before == (token, True))


class Drafter:
    """It counts how often each kind of guess was right, so it stops guessing where guesses do not pay."""

    def __init__(self) -> None:
        self.shared = Ngrams()
        self._counts: dict[Kind, list[int]] = defaultdict(lambda: [1, 2])

    def _guess(self, own: Ngrams, tokens: Sequence[int]) -> tuple[int, Kind] | None:
        for order in ORDERS:
            gram = tuple(tokens[-order:])
            for ngrams in (own, self.shared):
                if found := ngrams.next.get(gram):
                    return found[0], (order, ngrams is own, found[1])
        return None

    def draft(self, own: Ngrams, tokens: Sequence[int], most: int, least_chance: float) -> list[int]:
        """The guesses up to where the chance that all are right falls below `least_chance`."""
        tail, drafted, chance = list(tokens[-ORDERS[0] :]), list[int](), 1.0
        while len(drafted) < min(most, LONGEST_DRAFT) and (guess := self._guess(own, tail + drafted)):
            right, tried = self._counts[guess[1]]
            if (chance := chance * right / tried) < least_chance:
                break
            drafted.append(guess[0])
        return drafted

    def learn_last(self, own: Ngrams, tokens: Sequence[int]) -> None:
        """Takes an answer's newest token, which is the last of `tokens`."""
        tail = tokens[-ORDERS[0] - 1 :]
        if guess := self._guess(own, tail[:-1]):
            counts = self._counts[guess[1]]
            counts[:] = counts[0] + (guess[0] == tail[-1]), counts[1] + 1
        if len(self.shared.next) > _MOST_SHARED:
            self.shared = Ngrams()
        for ngrams in (own, self.shared):
            ngrams.learn(tail, len(tail) - 1)
