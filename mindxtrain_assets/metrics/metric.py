"""The declaration of a hold-out metric, ours or a user's."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.user_code import load_users
from mindxtrain_assets.recipe.user_functions import call_users

KEY = "eval.metrics"
Call = dict[str, Any]
"""A tool call: its `name`, and its `arguments` as a mapping."""
Mark = tuple[str, float, float]
"""One answer's part in a figure: a class, what it earned there, and the most that it could have."""


@dataclass(frozen=True)
class Answer:
    """What one contender said to one held-out prompt."""

    text: str
    """Without a leading <think> block."""
    references: Sequence[str]
    """Every answer that the corpus gives the prompt."""
    messages: Sequence[dict[str, Any]] = field(default_factory=list)
    """The prompt."""
    stopped: bool | None = None
    """Whether the model wrote its end token. None for a baseline."""
    calls: Sequence[Call] = ()
    """The tools that it called."""
    reference_calls: Sequence[Sequence[Call]] = ()
    """Those that each reference calls."""


@dataclass(frozen=True)
class Metric:
    """A figure for each answer. Its mean is reported for the base model, the new one and the baselines."""

    name: str
    score: Callable[[Answer], float | None]
    """Returns None where the metric does not apply."""
    higher_is_better: bool = True


@dataclass(frozen=True)
class MeanOverClasses:
    """A figure in which a rare label or tool counts as much as a common one. Higher is better."""

    name: str
    marks: Callable[[Answer], list[Mark]]


def scores_of(answer: Answer, metrics: Iterable[Metric]) -> dict[str, float]:
    return {metric.name: float(value) for metric in metrics if (value := metric.score(answer)) is not None}


def _checked(reference: str, metric: Metric, answer: Answer) -> float | None:
    value = call_users(f"{KEY}: {reference}", "a held-out prompt", metric.score, deepcopy(answer))
    if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
        raise InputError(f"{KEY}: {reference} must return a finite number or None, not this {type(value).__name__}.")
    return None if value is None else float(value)


def load_metrics(references: Iterable[str]) -> list[Metric]:
    """Imports a recipe's own."""
    metrics: dict[str, Metric] = {}
    for reference in references:
        if not isinstance(metric := load_users(reference, KEY), Metric) or not callable(metric.score):
            raise InputError(f"{KEY}: {reference} is not a mindxtrain_assets.Metric(name, score). Name one.")
        if not re.fullmatch(r"\w+(?<!_stderr)", str(metric.name)) or metric.name in metrics:
            raise InputError(f"{KEY}: {reference} needs a name of its own, of letters, digits and '_'. Rename it.")
        metrics[metric.name] = replace(metric, score=partial(_checked, reference, metric))
    return list(metrics.values())
