"""attempts.jsonl: one line for each attempt of each search."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from mindxtrain_assets.core.files import append_line
from mindxtrain_assets.core.models import Frozen, read_lines
from mindxtrain_assets.extras.research.contract import Scalar

Status = Literal["baseline", "kept", "discarded", "duplicate", "failed", "timeout"]


class Attempt(Frozen):
    schema_version: Literal["1"] = "1"
    search: str
    number: int
    at: str
    researcher: str
    status: Status
    commit: str
    parent: str | None
    content: str
    """The editable's blob."""
    attempt_diff: str
    """The digest of its difference from the baseline."""
    settings: dict[str, Scalar] = Field(default_factory=dict)
    metric: float | None = None
    basis: str | None = None
    """What the command says it measured on."""
    generation: str | None = None
    seconds: float
    note: str = ""


def attempts_of(root: Path, search: str) -> list[Attempt]:
    return [each for each in read_lines(Attempt, root / "attempts.jsonl") if each.search == search]


def add_attempt(root: Path, attempt: Attempt) -> None:
    append_line(root / "attempts.jsonl", attempt.model_dump())


def champions(attempts: list[Attempt]) -> list[Attempt]:
    return [each for each in attempts if each.status in ("baseline", "kept")]
