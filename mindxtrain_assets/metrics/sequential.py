"""A test between two arms that stays valid however often it is looked at.

The n-th outcome of one arm is paired with the n-th of the other, and a gambler bets on their difference. If the arm
that is bet on is no better, the wealth is a supermartingale, and by Ville's inequality it ever reaches 1/alpha with a
chance of at most alpha. A mean over several stakes suits large and small differences alike.
"""

import math
from collections import deque

_STAKES = (0.05, 0.1, 0.2, 0.4, 0.6, 0.9)


class PairedTest:
    """Outcomes lie between 0 and 1, and higher is better."""

    def __init__(self) -> None:
        self.pairs, self.sums = 0, {True: 0.0, False: 0.0}
        self._waiting = {True: deque[float](maxlen=100_000), False: deque[float](maxlen=100_000)}
        self._log_wealth = {side: [0.0] * len(_STAKES) for side in (True, False)}
        self._most = {True: 1.0, False: 1.0}

    def add(self, is_new: bool, outcome: float) -> None:
        self._waiting[is_new].append(outcome)
        if not self._waiting[not is_new]:
            return
        pair = {side: waiting.popleft() for side, waiting in self._waiting.items()}
        self.pairs += 1
        for side, wealth in self._log_wealth.items():
            self.sums[side] += pair[side]
            wealth[:] = (
                own + math.log1p(stake * (pair[side] - pair[not side]))
                for own, stake in zip(wealth, _STAKES, strict=True)
            )
            self._most[side] = max(self._most[side], sum(math.exp(min(own, 700)) for own in wealth) / len(wealth))

    def p_value(self, new_is_better: bool) -> float:
        """For the claim that the new arm is the better one, or that it is the worse."""
        return 1 / self._most[new_is_better]
