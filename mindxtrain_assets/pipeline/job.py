"""What a stage's function is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.pipeline.progress import step_line
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import BASE_MODEL, Artifact
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.record import TEMPLATE_DATE, CacheKey
from mindxtrain_assets.recipe.restricted import restricted
from mindxtrain_assets.recipe.schema import Recipe

Log = Callable[[str], None]
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Job(Generic[T]):
    """One call of a stage. It is plain data, so that a pod gets the same."""

    artifact: Artifact
    key: CacheKey
    inputs: dict[str, Path]
    readable_keys: tuple[str, ...]
    whole_recipe: Recipe
    """For the executor. The stage reads `recipe`."""
    external: T
    """What the stage's `fetch` got from beyond the graph."""
    base_folder: Path | None
    work: Path
    cache: Path
    resume: Path
    """Outlives a crash, for the next attempt with the same cache key. The store clears it afterwards."""
    log: Annotated[Log, Field(exclude=True)] = print
    report: Annotated[Callable[[dict[str, float]], None], Field(exclude=True)] = lambda _: None
    """Takes the figures of a training step."""

    @cached_property
    def recipe(self) -> Recipe:
        """Holds only the keys that the stage declared."""
        return restricted(self.whole_recipe, self.readable_keys)

    def input(self, artifact: Artifact) -> Path:
        if artifact.name not in self.inputs:
            raise StageError(f"{self.artifact.name} reads {artifact.name}. Add that to the stage's inputs.")
        return self.inputs[artifact.name]

    @property
    def staging(self) -> Path:
        """Laid out like the run folder. The store moves it there once the stage has returned."""
        return self.work / "staging"

    @property
    def scratch(self) -> Path:
        return self.work / "scratch"

    @property
    def output(self) -> Path:
        return self.artifact.under(self.staging)

    @property
    def model_dir(self) -> Path:
        """The folder of the base model."""
        if self.base_folder is None:
            raise StageError(f"{self.artifact.name} reads the base model. Set the stage's uses_model.")
        return self.base_folder

    @property
    def token_limit(self) -> int:
        return self.recipe.data.token_limit(read_pin(self.input(BASE_MODEL)).context_tokens)

    @property
    def date(self) -> str | None:
        """The day for the chat template to print; None where it prints none."""
        return self.key.external_digests.get(TEMPLATE_DATE)


def job_for(
    stage: Stage, key: CacheKey, recipe: Recipe, run: Path, work: Path, cache: Path, log: Log, **more: Any
) -> Job[Any]:
    """A job that reads its inputs in `run`, and writes in `work`."""
    job: Job[Any] = Job(
        artifact=stage.output,
        key=key,
        inputs={artifact.name: artifact.under(run) for artifact in stage.inputs},
        readable_keys=(*stage.settings, *stage.unkeyed_settings),
        whole_recipe=recipe,
        work=work,
        cache=cache,
        resume=cache / "resume" / run.name / stage.name / key.digest,
        log=log,
        **{"external": None, "base_folder": None, "report": lambda figures: log(step_line(figures))} | more,
    )
    job.staging.mkdir(parents=True, exist_ok=True)
    job.scratch.mkdir(exist_ok=True)
    return job


@dataclass(frozen=True)
class Outcome:
    """What a stage says of its artifact. The receipt repeats it, so it holds no row text."""

    summary: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    ran_on: dict[str, Any] = field(default_factory=dict)
    """The record's `machine` and `libraries`, where they are not this process's."""
