"""What the methods that do not imitate answers are judged by: `holdout_preference` and `holdout_reward`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar

from mindxtrain_assets.core.user_code import resolve
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.metrics.intervals import standard_error
from mindxtrain_assets.metrics.questions import Question, to_questions
from mindxtrain_assets.metrics.replies import ask
from mindxtrain_assets.metrics.rewards import load_rewards
from mindxtrain_assets.metrics.samples import Reply
from mindxtrain_assets.metrics.scorer import Scorer
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.fitting import fit
from mindxtrain_assets.recipe.methods import Method


@dataclass(frozen=True)
class Objective(ABC):
    """Measures one model in the terms of the method whose `objective` names the class."""

    task: ClassVar[str]
    cost: ClassVar[str]
    """What the gate calls it."""
    method: Method
    scorer: Scorer
    encoder: ChatEncoder
    token_limit: int

    @abstractmethod
    def figures(self, rows: list[Row], questions: list[Question], replies: list[Reply]) -> dict[str, list[float]]:
        """The report's figures, each as values whose mean it is, from held-out rows and replies. Higher is better."""

    @abstractmethod
    def gains(self, rows: list[Row], new_tokens: int) -> dict[str, float]:
        """Each row's score for the gate, by its id. Higher is better."""

    def results(self, rows: list[Row], questions: list[Question], replies: list[Reply]) -> dict[str, Any]:
        """The figures in lm-eval's form."""
        if not (figures := self.figures(rows, questions, replies)):
            return {}
        results: dict[str, float | None] = {f"{name},none": fmean(values) for name, values in figures.items()}
        results |= {f"{name}_stderr,none": standard_error(values) for name, values in figures.items()}
        return {"results": {self.task: results}, "higher_is_better": {self.task: dict.fromkeys(figures, True)}}


def objective_of(method: Method) -> type[Objective] | None:
    """The class that judges the method. None for the answer loss, which is measured for every method."""
    return resolve(method.objective) if method.objective else None


def _margins(good: dict[str, float], bad: dict[str, float]) -> dict[str, float]:
    """Each row's part in the margin, so that their mean is the rejected answers' loss less the chosen ones'."""
    rows = good | bad
    return {
        row: len(rows) * (bad.get(row, 0) / max(1, len(bad)) - good.get(row, 0) / max(1, len(good))) for row in rows
    }


class PreferenceMargin(Objective):
    task, cost = "holdout_preference", "negated preference margin"

    def _losses(self, rows: list[Row]) -> list[dict[str, float]]:
        """The loss a token of each row's chosen answer, then that of its rejected one."""
        sequences = fit(rows, self.encoder, self.token_limit, self.method.takes).sequences
        losses = self.scorer.score(sequences) if sequences else {}
        return [{s.row_id: losses[s] / s.answer_length for s in sequences if s.is_rejected == bad} for bad in (0, 1)]

    def figures(self, rows: list[Row], questions: list[Question], replies: list[Reply]) -> dict[str, list[float]]:
        """Pairs are compared among themselves. Unpaired answers are compared each with each."""
        good, bad = self._losses(rows)
        if not (good and bad):
            return {}
        is_paired = good.keys() == bad.keys()
        wins = [fmean(good[row] < loss for loss in ([bad[row]] if is_paired else bad.values())) for row in good]
        return {"accuracy": wins, "margin": list(_margins(good, bad).values())}

    def gains(self, rows: list[Row], new_tokens: int) -> dict[str, float]:
        return _margins(*self._losses(rows))


class Rewards(Objective):
    task, cost = "holdout_reward", "negated reward"

    def _earned(self, questions: list[Question], replies: list[Reply]) -> list[dict[str, float]]:
        """Each reward of each reply, against the reference that gives the most."""
        rewards, earned = load_rewards(self.method).items(), []
        for question, reply in zip(questions, replies, strict=True):
            text, prompt = reply["text"], self.encoder.decode(question.sequences[0].prompt)
            earned.append({name: max(f(text, each, prompt) for each in question.references) for name, f in rewards})
        return earned

    def figures(self, rows: list[Row], questions: list[Question], replies: list[Reply]) -> dict[str, list[float]]:
        earned = self._earned(questions, replies)
        return {name: [each[name] for each in earned] for name in earned[0]} if earned else {}

    def gains(self, rows: list[Row], new_tokens: int) -> dict[str, float]:
        questions = to_questions(fit(rows, self.encoder, self.token_limit))
        earned = self._earned(questions, ask(self.scorer, self.encoder, questions, new_tokens))
        return {q.sequences[0].row_id: sum(each.values()) for q, each in zip(questions, earned, strict=True)}
