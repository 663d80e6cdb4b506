"""Every row is accounted for: read = trained + held out + duplicate + already learned + set aside."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import Field, model_validator

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.text import some

SHOWN_KEYS = 50
BAD_ROWS = {"unreadable": "are unreadable", "secret": "hold a secret"}
"""The fates that count toward data.max_set_aside."""


class Funnel(Frozen):
    read: int
    trained: int
    held_out: int
    duplicate: int
    set_aside: dict[str, int]
    """Cause to number of rows."""
    inherited: int = Field(0, exclude_if=lambda count: not count)
    """Those that the parent has learned, and that are not replayed."""

    @model_validator(mode="before")
    @classmethod
    def _count_inherited_apart(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Takes the inherited rows out of the causes, among which the ledger and earlier records list them."""
        causes = dict(given["set_aside"])
        return {"inherited": causes.pop("inherited", 0)} | given | {"set_aside": causes}

    @property
    def is_balanced(self) -> bool:
        return self.read == self.trained + self.held_out + self.duplicate + self.inherited + sum(
            self.set_aside.values()
        )

    def without(self, causes: Mapping[str, int]) -> Self:
        """The funnel after more training rows were set aside."""
        trained = self.trained - sum(causes.values())
        return self.model_copy(update={"trained": trained, "set_aside": {**self.set_aside, **causes}})

    def __str__(self) -> str:
        causes = ", ".join(f"{count} {cause}" for cause, count in self.set_aside.items())
        return (
            f"{self.read} read = {self.trained} trained + {self.held_out} held out + {self.duplicate} duplicate"
            + (f" + {self.inherited} already learned" if self.inherited else "")
            + f" + {sum(self.set_aside.values())} set aside"
            + (f" ({causes})" if causes else "")
        )


def is_too_many(set_aside: int, total: int, limit: float) -> bool:
    """Whether so many bad rows stop a run. A single one, such as a half-written line, does only at a limit of 0."""
    return set_aside > limit * total and (set_aside > 1 or limit == 0)


def examples(rows: Sequence[Mapping[str, Any]], most: int = 3) -> str:
    lines = [f"\n  {row['file']}:{row['line']}: {row['reason']}" for row in rows[:most]]
    return "".join(lines) + (f"\n  and {len(rows) - most} more" if len(rows) > most else "")


def refusal(bad: Sequence[Mapping[str, Any]], total: int, limit: float) -> str | None:
    """Why so many bad rows stop a run, if they do."""
    if not is_too_many(len(bad), total, limit):
        return None
    fates = {row["fate"] for row in bad}
    what = " or ".join(text for fate, text in BAD_ROWS.items() if fate in fates)
    fix = f"Mend them, or raise data.max_set_aside (now {limit})."
    fix += " To train on secrets, set data.secrets=keep." if "secret" in fates else ""
    return f"{len(bad)} of {total} rows {what}:{examples(bad)}\n{fix}"


def about_unused(keys: Counter[str]) -> list[str]:
    counts = [f"{key} ({count} rows)" for key, count in keys.most_common()]
    return [f"These keys are not used: {some(counts, 10)}. data.fields maps or ignores a key."] if keys else []
