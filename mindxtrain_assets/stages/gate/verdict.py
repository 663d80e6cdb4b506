"""What the gate found, and what follows from it."""

from typing import Literal

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.text import some

VERSION = 4
"""Raise it when the same two models could get another verdict."""

Check = Literal[
    "answers_are_better",
    "holdout_is_kept",
    "general_text_is_kept",
    "tasks_are_kept",
    "prompts_matter",
    "mei_is_kept",
    "floors_are_met",
]
CHECKS: dict[Check, str] = {
    "answers_are_better": "On unseen prompts the task's metric, or else loss or objective, is better beyond chance.",
    "holdout_is_kept": "On the permanent hold-out it is not worse beyond eval.regression.",
    "general_text_is_kept": "The loss on general text has not risen beyond eval.regression.",
    "tasks_are_kept": "No task metric has dropped beyond eval.regression.",
    "prompts_matter": "It reads its prompts: an answer is likelier after its own prompt than after another row's.",
    "mei_is_kept": "MEI has not dropped beyond its measured noise.",
    "floors_are_met": "Each figure in gate.floors reaches its floor. It is skipped where the recipe has none.",
}
NO_FORGOTTEN_ROW = "no_forgotten_row"
Result = Literal["passed", "failed", "unclear", "skipped"]


UNLOADABLE = "the champion"
"""The `what` of the one finding of a verdict against a champion that could not be loaded."""


class Difference(Frozen):
    """The interval is that of challenger minus champion. It is None where there are no figures by prompt."""

    champion: float
    challenger: float
    interval: tuple[float, float] | None = None
    prompts: int | None = None

    def __str__(self) -> str:
        text = f"{self.champion:.4f} → {self.challenger:.4f}"
        if self.interval:
            text += f" (change {self.interval[0]:+.4f} to {self.interval[1]:+.4f}, n={self.prompts})"
        return text


class Finding(Frozen):
    check: Check
    what: str
    result: Result
    reason: str
    difference: Difference | None = None

    @property
    def blocks(self) -> bool:
        return self.result in ("failed", "unclear")

    def __str__(self) -> str:
        return f"{self.what}: {f'{self.difference}, ' if self.difference else ''}{self.reason}"


class Verdict(Frozen):
    schema_version: Literal["1"] = "1"
    generation: str
    champion: str | None
    """None is the base model."""
    at: str
    seconds: float
    confidence: float
    prompts_excluded: int
    """Held-out prompts that one of the two models had trained on."""
    findings: tuple[Finding, ...]

    @property
    def word(self) -> Literal["better", "worse", "inconclusive"]:
        results = {finding.result for finding in self.findings}
        return "worse" if "failed" in results else "inconclusive" if "unclear" in results else "better"

    @property
    def is_provisional(self) -> bool:
        """Whether it must be given again, since the champion's base may have been restored."""
        return any(finding.what == UNLOADABLE for finding in self.findings)

    @property
    def reasons(self) -> list[str]:
        """Why it may not be promoted."""
        return [str(finding) for finding in self.findings if finding.blocks]

    @property
    def consequence(self) -> str:
        """What follows from it, and what to do."""
        rival = self.champion or "the base model"
        return {
            "better": f"It may take the place of {rival}. To promote it, run `mindxtrain promote {self.generation}`.",
            "worse": f"It does not replace {rival}. Mend what failed, and train a new generation.",
            "inconclusive": f"It does not replace {rival}, as no gain is sure. Train on more rows, or hold out more.",
        }[self.word]

    def to_dict(self) -> dict[str, object]:
        in_words: dict[str, object] = {"verdict": self.word, "reasons": self.reasons, "consequence": self.consequence}
        return in_words | self.model_dump(mode="json")

    def __str__(self) -> str:
        return f"{self.word} against {self.champion or 'the base model'}"


def about_taint(row_ids: list[str]) -> str:
    if not row_ids:
        return "it learned no forgotten row"
    return f"it learned the forgotten row {some(row_ids)}, so it is never served again. Train a new generation"
