"""Every contender's figures on the samples, with intervals, and how the new model stands against the baselines."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from mindxtrain_assets.metrics.intervals import Bootstrap, Interval, middle_of, pooled
from mindxtrain_assets.metrics.metric import Metric
from mindxtrain_assets.metrics.report import BASELINES, CONTENDERS
from mindxtrain_assets.metrics.samples import CUSTOM, LOSS, Sample, marks_by_figure
from mindxtrain_assets.metrics.tasks import FORM, METRICS


def is_higher_better(figure: str, own_metrics: Sequence[Metric] = ()) -> bool:
    group, _, name = figure.rpartition("/")
    metrics = {metric.name: metric for metric in own_metrics} if group.endswith(f"_{CUSTOM}") else METRICS
    return metrics[name].higher_is_better if name in metrics else name != LOSS


class Scoreboard:
    def __init__(self, samples: Sequence[Sample], own_metrics: Sequence[Metric] = ()) -> None:
        self.own_metrics, self.bootstrap = own_metrics, Bootstrap([sample["prompt_id"] for sample in samples])
        present = [who for who in CONTENDERS if any(who in sample for sample in samples)]
        self.marks = {who: marks_by_figure(samples, who, own_metrics) for who in present}
        self.scores = {
            who: {name: pooled(chain.from_iterable(marks.values())) for name, marks in figures.items()}
            for who, figures in self.marks.items()
        }

    def is_higher_better(self, figure: str) -> bool:
        return is_higher_better(figure, self.own_metrics)

    def intervals(self, who: str) -> dict[str, Interval]:
        found = {
            name: self.bootstrap.interval(marks, is_share=not name.partition("/")[0].endswith(("_loss", f"_{CUSTOM}")))
            for name, marks in self.marks.get(who, {}).items()
        }
        return {name: interval for name, interval in found.items() if interval}

    def _against(self, figure: str, rivals: Mapping[str, float]) -> dict[str, Any]:
        sign = 1 if self.is_higher_better(figure) else -1
        best = max(rivals, key=lambda who: sign * rivals[who])
        ours, theirs = (self.marks[who][figure] for who in ("new", best))
        shared = ours.keys() & theirs.keys()
        is_sure = False
        if len({self.bootstrap.prompts[number] for number in shared}) > 1:
            own, rival = (self.bootstrap.resampled({n: marks[n] for n in sorted(shared)}) for marks in (ours, theirs))
            low, high = middle_of(own - rival)
            is_sure = low > 0 or high < 0
        lead = round(sign * (self.scores["new"][figure] - rivals[best]), 9)
        result = "wins" if lead > 0 else "loses" if lead < 0 else "ties"
        return {"baseline": best, "result": result, "is_beyond_chance": is_sure}

    def against_baselines(self) -> dict[str, dict[str, Any]]:
        """For each figure but those of form: the best baseline, and whether the new model wins, ties or loses."""
        standings = {}
        for figure in self.scores.get("new", ()):
            rivals = {who: self.scores[who][figure] for who in BASELINES if figure in self.scores.get(who, ())}
            if rivals and figure.partition("/")[2] not in FORM:
                standings[figure] = self._against(figure, rivals)
        return standings
