"""mei/history.jsonl, and the promotion gate that reads it.

Standard entries are 1.x lines. Local ones carry a `basis`, so 1.x skips them and never compares with them.
"""

import os
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from pydantic import Field, ValidationError

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.metrics.mei.formula import WEIGHTS, Basis, Score
from mindxtrain_assets.recipe.types import Text


class Entry(Frozen):
    timestamp: Text = Field(default_factory=lambda: datetime.now(UTC).isoformat())
    run_id: Text
    model_id: Text
    model_sha256: Text
    promoted: bool = False
    score: Score
    basis: Basis = Basis()


class History:
    def __init__(self, home: Path) -> None:
        self.path = home / "mei" / "history.jsonl"

    def read(self) -> tuple[list[Entry], list[int]]:
        """The entries, and the numbers of the lines that are not entries."""
        entries, invalid = [], []
        for number, line in enumerate(self.path.read_bytes().splitlines() if self.path.exists() else [], 1):
            if line := line.removeprefix(b"\xef\xbb\xbf").strip():
                try:
                    entries.append(Entry.model_validate_json(line))
                except ValidationError:
                    invalid.append(number)
        return entries, invalid

    def append(self, entry: Entry, once: bool = False) -> None:
        """Adds an entry. With `once`, not if it differs from an earlier one only in time and promotion."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        line = entry.model_dump_json(exclude={"basis"} if entry.basis.profile == "standard" else None)
        with FileLock(self.path.with_suffix(".lock")), self.path.open("a+b") as file:
            if once and any((e.run_id, e.score) == (entry.run_id, entry.score) for e in self.read()[0]):
                return
            file.seek(max(0, file.tell() - 1))
            is_torn = file.read(1) not in (b"", b"\n")
            file.write((f"\n{line}\n" if is_torn else f"{line}\n").encode())
            file.flush()
            os.fsync(file.fileno())

    def champion(self, like: str) -> Entry | None:
        return next((e for e in reversed(self.read()[0]) if e.promoted and e.basis.like == like), None)


def refusals(score: Score, champion: Entry | None) -> list[str]:
    """Every condition of the gate that fails."""
    reasons = [f"composite {score.composite:.3f} is below 0.55"] if score.composite < 0.55 else []
    reasons += [f"{name} {value:.3f} is below 0.30" for name in WEIGHTS if (value := getattr(score, name)) < 0.30]
    if not score.mab_provisional and (agentic := score.quality_bands.get("agentic", 0.0)) < 0.50:
        reasons.append(f"the agentic band {agentic:.3f} is below 0.50")
    if champion and score.composite <= champion.score.composite:
        reasons.append(f"composite {score.composite:.3f} is not above the champion's {champion.score.composite:.3f}")
    return reasons
