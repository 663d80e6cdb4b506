"""autotune/feedback.jsonl: how each proof went, and so how long the next should train."""

from pathlib import Path
from typing import Literal

from mindxtrain_assets.core.files import append_line
from mindxtrain_assets.core.models import Frozen, read_lines
from mindxtrain_assets.extras.personas.script import Params

MOST_EPOCHS, WEAK = 40, 0.05


class Feedback(Frozen):
    schema_version: Literal["1"] = "1"
    timestamp: str | float
    run_id: str
    script: str | None = None
    """Its digest. A line of 1.x has none, and counts for any script."""
    params: Params
    classroom_score: float
    passed: bool
    boardroom_outcome: Literal["approved", "rejected", "disputed", "unknown"] = "unknown"

    @property
    def next_params(self) -> Params:
        epochs = self.params.epochs
        if not self.passed:
            return self.params.model_copy(update={"epochs": min(MOST_EPOCHS, epochs * 3 // 2 + 2), "grad_accum": 1})
        if self.classroom_score < WEAK:
            return self.params.model_copy(update={"epochs": min(MOST_EPOCHS, epochs + 4)})
        return self.params


def _path(home: Path) -> Path:
    return home / "autotune" / "feedback.jsonl"


def last_feedback(home: Path, script: str) -> Feedback | None:
    found = [each for each in read_lines(Feedback, _path(home)) if each.script in (None, script)]
    return found[-1] if found else None


def add_feedback(home: Path, feedback: Feedback) -> None:
    append_line(_path(home), feedback.model_dump())
