"""Paired bootstrap by prompt. The rows of one prompt are alike, so they are drawn together, for both models."""

from collections.abc import Sequence

import numpy as np

from mindxtrain_assets.stages.gate.verdict import Difference

RESAMPLES = 2000

Pair = tuple[float, float, float]
"""One prompt: the champion's sum, the challenger's sum, and the count that both are divided by."""


def draws(prompts: int) -> np.ndarray:
    """How often each prompt is in each resample. Seeded, so that a verdict repeats."""
    return np.random.default_rng(0).multinomial(prompts, np.full(prompts, 1 / prompts), RESAMPLES)


def interval(changes: np.ndarray, confidence: float) -> tuple[float, float]:
    low, high = np.quantile(changes, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def paired(pairs: Sequence[Pair], confidence: float) -> Difference:
    table = np.array(pairs, dtype=float)
    champion, challenger, count = table.sum(0)
    resampled = draws(len(table)) @ table
    return Difference(
        champion=champion / count,
        challenger=challenger / count,
        interval=interval((resampled[:, 1] - resampled[:, 0]) / resampled[:, 2], confidence),
        prompts=len(table),
    )
