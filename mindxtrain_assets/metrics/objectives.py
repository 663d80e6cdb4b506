"""Hold-out figures for the methods that do not imitate answers: `holdout_preference` and `holdout_reward`."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from mindxtrain_assets.metrics.questions import Question
from mindxtrain_assets.metrics.replies import Reply
from mindxtrain_assets.metrics.rewards import Reward
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.fitting import Fitted
from mindxtrain_assets.model.engine.runner import Runner


def as_results(task: str, figures: Mapping[str, float]) -> dict[str, Any]:
    """In lm-eval's form."""
    results = {f"{name},none": value for name, value in figures.items()}
    return {"results": {task: results}, "higher_is_better": {task: dict.fromkeys(figures, True)}} if figures else {}


class Judged:
    """Each judged answer's loss a token, by row."""

    def __init__(self, runner: Runner, fitted: Fitted) -> None:
        losses = runner.score(fitted.sequences)
        self.good, self.bad = (
            {s.row_id: losses[s] / s.answer_length for s in fitted.sequences if s.is_rejected == side}
            for side in (False, True)
        )

    def margins(self) -> dict[str, float]:
        """Each row's part in the margin, so that their mean is the rejected answers' loss less the chosen ones'."""
        rows = self.good | self.bad
        return {
            row: len(rows)
            * (self.bad.get(row, 0) / max(1, len(self.bad)) - self.good.get(row, 0) / max(1, len(self.good)))
            for row in rows
        }

    def figures(self) -> dict[str, float]:
        """Pairs are compared among themselves. Unpaired answers are compared each with each."""
        if not (self.good and self.bad):
            return {}
        pairs = [(self.good[row], self.bad[row]) for row in self.good.keys() & self.bad.keys()]
        if self.good.keys() != self.bad.keys():
            pairs = [(good, bad) for good in self.good.values() for bad in self.bad.values()]
        return {"accuracy": fmean(good < bad for good, bad in pairs), "margin": fmean(self.margins().values())}


def rewards_of(
    rewards: Mapping[str, Reward], question: Question, reply: Reply, encoder: ChatEncoder
) -> dict[str, float]:
    """Each against the reference that gives the most."""
    prompt = encoder.decode(list(question.sequences[0].tokens[: question.sequences[0].answer_start]))
    return {
        name: max(reward(reply["text"], reference, prompt) for reference in question.references)
        for name, reward in rewards.items()
    }
