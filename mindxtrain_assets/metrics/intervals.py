"""The 95% interval of each figure. Prompts are resampled whole, since the turns of one conversation are alike."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mindxtrain_assets.metrics.metric import Mark

RESAMPLES, Z = 1000, 1.959964
# More prompts than this are resampled in as many bundles, which gives the same interval in bounded memory.
MOST_BUNDLES = 2000
Interval = tuple[float, float]


def pooled(marks: Iterable[Mark]) -> float:
    """The figure itself: the mean over the classes of what was earned over what was possible."""
    earned, possible = defaultdict[str, float](float), defaultdict[str, float](float)
    for name, own, most in marks:
        earned[name] += own
        possible[name] += most
    return sum(earned[name] / possible[name] for name in earned) / len(earned)


class Bootstrap:
    """The same seeded resamples for every contender, so that their differences are paired."""

    def __init__(self, prompts: Sequence[str]) -> None:
        """`prompts` has the prompt id of each sample, by its number."""
        self.prompts = prompts

    def resampled(self, marks: Mapping[int, list[Mark]]) -> np.ndarray:
        prompts = sorted({self.prompts[number] for number in marks})
        bundle_of = {prompt: place % MOST_BUNDLES for place, prompt in enumerate(prompts)}
        classes = {name: place for place, name in enumerate({mark[0]: 0 for own in marks.values() for mark in own})}
        sums = np.zeros((2, bundles := min(len(prompts), MOST_BUNDLES), len(classes)))
        for number, own in marks.items():
            for name, earned, possible in own:
                sums[:, bundle_of[self.prompts[number]], classes[name]] += earned, possible
        earned, possible = np.random.default_rng(0).multinomial(bundles, [1 / bundles] * bundles, RESAMPLES) @ sums
        shares = np.divide(earned, possible, out=np.zeros_like(earned), where=possible > 0)
        return np.asarray(shares.sum(1) / np.maximum(1, (possible > 0).sum(1)))

    def interval(self, marks: Mapping[int, list[Mark]], is_share: bool) -> Interval | None:
        """None with one prompt. A share of 0 or 1 has no spread to resample, and gets Wilson's interval."""
        count, value = len({self.prompts[number] for number in marks}), pooled(m for own in marks.values() for m in own)
        if is_share and value in (0, 1):
            reach = Z**2 / (count + Z**2)
            return (1 - reach, 1) if value else (0, reach)
        if count < 2:
            return None
        low, high = middle_of(self.resampled(marks))
        return min(low, value), max(high, value)


def middle_of(resampled: np.ndarray) -> Interval:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)


def standard_error(values: Sequence[float]) -> float | None:
    return float(np.std(values, ddof=1) / len(values) ** 0.5) if len(values) > 1 else None


def from_standard_errors(results: Mapping[str, Any]) -> dict[str, Interval]:
    """For lm-eval's results, by the names that `summarize` gives them."""
    intervals = {}
    for task, figures in results.get("results", {}).items():
        for name, value in figures.items():
            error = figures.get(name.replace(",", "_stderr,", 1)) if "," in name else None
            if isinstance(error, int | float) and isinstance(value, int | float):
                intervals[f"{task}/{name.removesuffix(',none')}"] = (value - Z * error, value + Z * error)
    return intervals
