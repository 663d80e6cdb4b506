"""Compares two models on lm-eval's benchmarks. A group is one score, and both are held to the same questions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np

from mindxtrain_assets.metrics.benchmark_marks import Groups, Marks, whole_scores
from mindxtrain_assets.stages.gate import rules
from mindxtrain_assets.stages.gate.verdict import Difference, Finding

LARGEST_CHANCE_DROP = 0.03
"""Of a share of right answers. A larger drop blocks even if it may be chance, as the questions are then too few."""


@dataclass(frozen=True)
class Results:
    """One model's."""

    scores: Mapping[str, float]
    marks: Mapping[str, Marks] = field(default_factory=dict)
    groups: Groups = field(default_factory=dict)
    directions: Mapping[str, Any] = field(default_factory=dict)

    def is_higher_better(self, figure: str) -> bool:
        task, _, metric = figure.rpartition("/")
        return self.directions.get(task, {}).get(metric.partition(",")[0]) is not False

    def or_else(self, other: "Results") -> "Results":
        """With the other's results on the benchmarks that this one was not given."""
        marks = {name: own for name, own in other.marks.items() if name not in self.scores}
        return Results({**other.scores, **self.scores}, marks | dict(self.marks), {**other.groups, **self.groups})


def _paired(ours: Marks, theirs: Marks, confidence: float) -> Difference | None:
    """A normal interval. Questions are many, and resampling all of MMLU's would only repeat it."""
    tables = [
        np.array([(rival[question], mark) for question, mark in marks.items() if question in rival], float)
        for task, marks in ours["tasks"].items()
        if not marks.keys().isdisjoint(rival := theirs["tasks"].get(task, {}))
    ]
    if (questions := sum(map(len, tables))) < 2:
        return None
    weights = np.concatenate([np.full(len(t), 1 / len(t) if ours["tasks_count_equally"] else 1) for t in tables])
    weights, table = weights / weights.sum(), np.concatenate(tables)
    champion, challenger = weights @ table
    error = np.linalg.norm(weights * (table[:, 1] - table[:, 0] - (change := challenger - champion)))
    margin = NormalDist().inv_cdf((1 + confidence) / 2) * error * (questions / (questions - 1)) ** 0.5
    ends = (change - margin, change + margin)
    return Difference(champion=champion, challenger=challenger, interval=ends, prompts=questions)


def _finding(what: str, measured: Difference, limit_pct: float, higher_is_better: bool) -> Finding:
    """Two equally good models differ by a point on GSM8K's 1,319 questions, so a small drop must be beyond chance."""
    found = rules.kept("tasks_are_kept", what, measured, limit_pct, higher_is_better)
    is_small = abs(measured.challenger - measured.champion) <= LARGEST_CHANCE_DROP
    if found.result == "unclear" and is_small and limit_pct <= 0:
        return found.model_copy(update={"result": "passed", "reason": "lower by chance, as far as can be told"})
    return found


def benchmark_findings(
    ours: Results, theirs: Results, limit_pct: float, confidence: float, label: str = ""
) -> Iterator[Finding]:
    """The confidence holds for all benchmarks together, so that adding one does not add false alarms."""
    whole = whole_scores({**theirs.scores, **ours.scores}, {**theirs.groups, **ours.groups})
    names = [name for name in whole if not name.startswith(("holdout_", "golden_"))]
    for name in names:
        if name not in ours.scores or name not in theirs.scores:
            reason = "only one of the two was evaluated on it"
            yield Finding(check="tasks_are_kept", what=f"{name}{label}", result="skipped", reason=reason)
            continue
        measured = Difference(champion=theirs.scores[name], challenger=ours.scores[name])
        if name in ours.marks and name in theirs.marks:
            measured = _paired(ours.marks[name], theirs.marks[name], 1 - (1 - confidence) / len(names)) or measured
        yield _finding(f"{name}{label}", measured, limit_pct, ours.is_higher_better(name))
