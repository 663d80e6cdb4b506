"""Picks the fastest execution within a time budget, one setting at a time."""

import statistics
import time
from collections.abc import Callable, Sequence
from math import inf
from operator import truediv
from typing import Protocol

from mindxtrain_assets.model.engine.choices import Choices
from mindxtrain_assets.model.engine.plan import Execution, Timing

LAPS, LEAST_LAPS = 4, 2
# Of the time that is left, a race takes this share for more than its least laps, so that later settings get theirs.
RACE_SHARE = 0.25
# A later option must win by this much, so that noise does not pick the larger pack or the rougher dtype.
MARGIN = 1.03
HOPELESS = 1.3
# A dtype whose very first pass is this much slower is emulated, and a second would only use up the budget.
EMULATED = 5


class Timed(Protocol):
    def seconds(self, execution: Execution, rows: int | None = None) -> float: ...

    def activation_bytes_per_token(self, execution: Execution) -> float: ...


class Search:
    def __init__(self, probe_model: Timed, deadline: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.probe_model = probe_model
        self.deadline = deadline
        self.clock = clock
        self.slowest = 0.0
        self.timings: list[Timing] = []
        self.undecided: list[str] = []
        self._fastest_step: dict[Execution, float] = {}

    def _race(self, best: Execution, setting: str, options: Sequence[object], rows: int | None = None) -> Execution:
        """Candidates take turns and are compared lap by lap, since a shared machine's speed drifts between laps."""
        times: dict[Execution, list[float]] = {best.model_copy(update={setting: option}): [] for option in options}
        field, enough = list(times), self.clock() + RACE_SHARE * (self.deadline - self.clock())
        for lap in range(LAPS):
            if len(field) == 1 or (lap >= LEAST_LAPS and self.clock() > enough):
                break
            for candidate in field:
                if self.clock() + self.slowest < self.deadline:
                    times[candidate].append(self.probe_model.seconds(candidate, rows))
                    self.slowest = max(self.slowest, times[candidate][-1])
            if not all(times.values()):
                self.undecided.append(setting)
                return best
            # The first lap pays for warming up, so it drops only those that are far behind.
            limit = min(map(min, times.values())) * (HOPELESS if lap else 2 * HOPELESS)
            field = [candidate for candidate in field if min(times[candidate]) <= limit]
        self.timings += [
            Timing(
                label=f"{setting}, on one {'row' if rows else 'step'}: {candidate}",
                backend=candidate.attention_path,
                median_ms=round(1000 * statistics.median(laps), 2),
                iterations=len(laps),
            )
            for candidate, laps in times.items()
            if laps
        ]
        for candidate in field if rows is None else ():
            self._fastest_step[candidate] = min([self._fastest_step.get(candidate, inf), *times[candidate]])
        if len(field) == 1:
            return field[0]
        pace = {each: statistics.median(map(truediv, times[each], times[field[0]])) for each in field}
        return next(candidate for candidate in field if pace[candidate] <= min(pace.values()) * MARGIN)

    def _race_threads(self, best: Execution, options: Sequence[int]) -> Execution:
        """Fewer threads win whenever another program is busy for a moment, and the plan is kept for good.

        So they must also beat the fastest lap that all threads ran in the earlier races.
        """
        earlier, winner = self._fastest_step.get(best, inf), self._race(best, "threads", options)
        return winner if self._fastest_step.get(winner, inf) <= earlier * MARGIN else best

    def run(self, choices: Choices, activation_bytes: float) -> Execution:
        best = choices.start
        # An emulated dtype can be ten times slower, so dtypes race on a single row.
        cold = {each: self.probe_model.seconds(best.model_copy(update={"dtype": each}), 1) for each in choices.dtypes}
        dtypes = [dtype for dtype, seconds in cold.items() if seconds < EMULATED * cold[best.dtype]]
        best = self._race(best, "dtype", dtypes, rows=1)
        best = self._race(best, "attention_path", choices.attention_paths)
        if best.allows_native_matmul and choices.allows_int16:
            best = self._race(best, "int16_matmul", (False, True))
        if best.allows_native_matmul and not best.int16_matmul:
            best = self._race(best, "native_matmul", (False, True))
        most = activation_bytes / max(1.0, self.probe_model.activation_bytes_per_token(best))
        packs = [size for size in choices.pack_tokens if size <= most] or [min(choices.pack_tokens)]
        best = best.model_copy(update={"pack_tokens": min(best.pack_tokens, max(packs))})
        best = self._race(best, "rocm_attention", choices.rocm_attention)
        best = self._race(best, "rocm_gemm", choices.rocm_gemm)
        best = self._race(best, "pack_tokens", packs)
        return self._race_threads(best, choices.threads)
