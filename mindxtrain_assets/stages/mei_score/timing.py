"""From the times at which tokens came to the figures of a record, whichever engine wrote them."""

import sys
from abc import ABC, abstractmethod
from itertools import cycle, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from mindxtrain_assets.metrics.mei.record import Latency, Point, Tier
from mindxtrain_assets.stages.mei_score.energy import EnergyMeter

GOOD_TTFT_SECONDS, GOOD_TPOT_SECONDS = 0.5, 0.05
CONCURRENCY_PROMPT = 512


def latency(seconds: list[float]) -> Latency:
    """Percentiles, with a 95% bootstrap interval around the 95th."""
    ms = 1000 * np.array(seconds)
    p50, p95, p99 = np.percentile(ms, [50, 95, 99])
    resampled = np.percentile(np.random.default_rng(0).choice(ms, (200, len(ms))), 95, axis=1)
    low, high = np.percentile(resampled, [2.5, 97.5])
    return Latency(
        p50_ms=p50,
        p95_ms=p95,
        p99_ms=p99,
        ci_low_p95=min(low, p95),
        ci_high_p95=max(high, p95),
        sample_n=len(ms),
    )


class TimedAnswer(NamedTuple):
    times: list[float]
    """When each token came, from the start of the request."""
    later_text: str
    """What followed the first token."""

    @property
    def seconds_a_token(self) -> float:
        return (self.times[-1] - self.times[0]) / (len(self.times) - 1)


class Benchmark(ABC):
    def __init__(self, task: dict[str, Any]) -> None:
        self.task, self.text, self.meter = task, cycle(task["tokens"]), EnergyMeter(task["execution"]["device"])
        self.metered_tokens = 0

    @abstractmethod
    def answer(self, prompts: list[list[int]]) -> list[TimedAnswer]:
        """All at once, each with exactly the task's new tokens."""

    @abstractmethod
    def memory(self) -> dict[str, float]:
        """`peak_memory_gb`, and the `kv_cache_gb` of the last request."""

    def _length(self, context: int) -> int:
        return int(min(context, (self.task["context"] or sys.maxsize) - self.task["new_tokens"]))

    def request(self, context: int, rows: int = 1) -> list[TimedAnswer]:
        return self.answer([list(islice(self.text, self._length(context))) for _ in range(rows)])

    def tier(self, context: int) -> Tier:
        for _ in range(self.task["warmup"]):
            self.request(context)
        self.meter.lap(count=False)
        runs: list[TimedAnswer] = []
        for _ in range(self.task["requests"]):
            runs += self.request(context)
            self.meter.lap()
            self.metered_tokens += len(runs[-1].times)
        first, each = [run.times[0] for run in runs], [run.seconds_a_token for run in runs]
        written = sum(len(run.later_text.encode()) for run in runs)
        return Tier(
            context_tokens=context,
            tpp_tok_s=self._length(context) / float(np.median(first)),
            ttg_tok_s=1 / float(np.median(each)),
            bytes_per_sec=written / sum(times[-1] - times[0] for times, _ in runs),
            ttft=latency(first),
            tpot=latency(each),
            itl=latency([after - before for times, _ in runs for before, after in pairwise(times)]),
        )

    def point(self, rows: int) -> Point:
        rounds = [self.request(CONCURRENCY_PROMPT, rows) for _ in range(self.task["requests"])]
        runs = [run for each in rounds for run in each]
        good = [run.times[0] <= GOOD_TTFT_SECONDS and run.seconds_a_token <= GOOD_TPOT_SECONDS for run in runs]
        seconds = sum(max(run.times[-1] for run in each) for each in rounds)
        return Point(
            concurrency=rows,
            aggregate_throughput_tok_s=sum(len(run.times) for run in runs) / seconds,
            p99_ttft_ms=latency([run.times[0] for run in runs]).p99_ms,
            goodput_fraction=sum(good) / len(good),
        )

    def measure(self) -> dict[str, Any]:
        tiers = [self.tier(context).model_dump() for context in sorted(self.task["tiers"])]
        joules = self.meter.joules
        return {
            "tier_measurements": tiers,
            **self.memory(),
            "energy_j_per_useful_token": joules and joules / self.metered_tokens,
            "concurrency": [self.point(rows).model_dump() for rows in self.task["concurrency"]],
        }
