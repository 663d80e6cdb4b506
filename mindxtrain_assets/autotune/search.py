"""Picks the fastest execution within a time budget, one setting at a time."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import Protocol

from mindxtrain_assets.autotune.choices import Choices
from mindxtrain_assets.engine.plan import Execution, Timing

ROUNDS = 3
# A later option must win by this much, so that noise does not pick the larger pack or the rougher dtype.
MARGIN = 1.03
HOPELESS = 1.5


class Timed(Protocol):
    def seconds(self, execution: Execution, rows: int | None = None) -> float: ...

    def activation_bytes_per_token(self, execution: Execution) -> float: ...


class Search:
    def __init__(self, specimen: Timed, deadline: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.specimen = specimen
        self.deadline = deadline
        self.clock = clock
        self.times: dict[tuple[Execution, int | None], list[float]] = {}
        self.undecided: list[str] = []

    def _median(self, execution: Execution, rows: int | None) -> float:
        return statistics.median(self.times[execution, rows])

    def _has_time(self) -> bool:
        slowest = max((max(times) for times in self.times.values()), default=0.0)
        return self.clock() + slowest < self.deadline

    def _race(self, best: Execution, setting: str, options: Iterable[object], rows: int | None) -> Execution:
        """Candidates take turns, so that a busy moment slows them alike."""
        field = [best.model_copy(update={setting: option}) for option in options]
        if len(field) == 1:
            return field[0]
        for lap in range(ROUNDS):
            for candidate in field:
                if len(self.times.get((candidate, rows), ())) <= lap and self._has_time():
                    self.times.setdefault((candidate, rows), []).append(self.specimen.seconds(candidate, rows))
            if any((candidate, rows) not in self.times for candidate in field):
                self.undecided.append(setting)
                return best if best in field else field[-1]
            # The first lap pays for warming up, so nobody is dropped on it alone unless far behind.
            limit = min(self._median(candidate, rows) for candidate in field) * HOPELESS * (1 if lap else 2)
            field = [candidate for candidate in field if min(self.times[candidate, rows]) <= limit]
            if len(field) == 1:
                break
        fastest = min(self._median(candidate, rows) for candidate in field)
        return next(candidate for candidate in field if self._median(candidate, rows) <= fastest * MARGIN)

    def run(self, choices: Choices, activation_bytes: float) -> Execution:
        best = choices.start
        for dtype in choices.dtypes:
            self.specimen.seconds(best.model_copy(update={"dtype": dtype}), rows=1)
        # An emulated dtype can be ten times slower, so dtypes race on a single row.
        best = self._race(best, "dtype", choices.dtypes, rows=1)
        best = self._race(best, "attention_path", choices.attention_paths, rows=None)
        most = activation_bytes / max(1.0, self.specimen.activation_bytes_per_token(best))
        packs = [size for size in choices.pack_tokens if size <= most] or [min(choices.pack_tokens)]
        best = best.model_copy(update={"pack_tokens": min(best.pack_tokens, max(packs))})
        best = self._race(best, "threads", choices.threads, rows=None)
        best = self._race(best, "pack_tokens", packs, rows=None)
        if (best, None) not in self.times and self._has_time():
            self.times[best, None] = [self.specimen.seconds(best)]
        return best

    def timings(self) -> tuple[Timing, ...]:
        return tuple(
            Timing(
                label=f"{'one row' if rows else 'one step'}: {execution}",
                backend=execution.attention_path,
                median_ms=round(1000 * statistics.median(times), 2),
                iterations=len(times),
            )
            for (execution, rows), times in self.times.items()
        )
