"""The contract of a stage: a function from input folders to an output folder."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mindxtrain_assets.pipeline.stages import STAGES
from mindxtrain_assets.provenance.record import Cause, read_record
from mindxtrain_assets.recipe.schema import Recipe

Log = Callable[[str], None]
DATE = "the date that the chat template prints"


def template_date(run: Path) -> str | None:
    """The day for a generation's chat template to print: the recorded one, or else that of its shards."""
    shards = read_record(run, "packed_shards")
    return shards.cause.outside.get(DATE, shards.created_at[:10]) if shards else None


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    cause: Cause
    run: Path
    staging: Path
    """Laid out like the run folder. The store moves it there once the stage has returned."""
    scratch: Path
    cache: Path
    log: Log
    given: dict[str, Any] = field(default_factory=dict)
    """What resources fetched for the stage, such as the base model's folder."""
    report: Callable[[dict[str, float]], None] = lambda _: None
    """Takes the figures of a training step."""

    def input(self, asset: str) -> Path:
        if asset not in self.cause.inputs:
            raise KeyError(f"{self.cause.asset} does not declare {asset} as an input")
        return self.run / STAGES[asset].paths[0]

    @property
    def output(self) -> Path:
        return self.staging / STAGES[self.cause.asset].paths[0]

    @property
    def resume(self) -> Path:
        """Outlives a crash, for the next attempt with the same cause. The store clears it afterwards."""
        return self.cache / "resume" / self.run.name / self.cause.asset / self.cause.key

    @property
    def date(self) -> str | None:
        """None where the chat template prints none."""
        return self.cause.outside.get(DATE)

    @property
    def model_dir(self) -> Path:
        return Path(self.given["model_dir"])


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    ran_on: dict[str, Any] = field(default_factory=dict)
    """The record's `machine` and `libraries`, where they are not this process's."""
