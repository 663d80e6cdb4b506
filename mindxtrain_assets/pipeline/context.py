"""What a stage's hooks on the control plane are given, and what they return."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from mindxtrain_assets.pipeline.display import Metadata
from mindxtrain_assets.pipeline.executor import Executor
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.pipeline.job import Job, Log, Outcome, job_for
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.stage import CheckResult, Stage
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.record import CacheKey
from mindxtrain_assets.recipe.confined import confined_paths
from mindxtrain_assets.recipe.schema import Recipe

T = TypeVar("T")


@dataclass(frozen=True)
class External(Generic[T]):
    """What a stage takes from beyond the graph, such as source files or the ledger."""

    digests: dict[str, str]
    """They join the cache key, so they must cover whatever `load` gives that can change the artifact."""
    load: Callable[[], T] | None = None
    """Gives `job.external`, a Pydantic model. It is called only if the artifact has to be built."""


@dataclass(frozen=True)
class Materialized:
    digest: str | None
    reused: bool
    metadata: Metadata
    checks: Mapping[str, CheckResult] = field(default_factory=dict)
    """A check that does not apply is left out."""


@dataclass(frozen=True, kw_only=True)
class Context:
    """One stage of one generation, whose lock is held."""

    stage: Stage
    run: RunFolder
    recipe_of: Callable[[RunFolder], Recipe]
    stages: Mapping[str, Stage]
    upcoming: Sequence[Stage]
    """Those that this run may have to build."""
    hub: Hub
    executor: Executor
    log: Log
    warn: Log
    report: Callable[[dict[str, float]], None]
    roots: Sequence[Path] | None
    """For a recipe from the network, the only folders that it may read."""
    review: Callable[..., list[str]]
    """(run, verdict, contest key, log) -> the objections of the reviews that the recipe asks for."""
    cleanup: ExitStack
    """Unwinds when the stage has ended."""

    @cached_property
    def recipe(self) -> Recipe:
        """The whole of it. A hook that lets a key change the artifact must put that in an external digest."""
        return self.recipe_of(self.run)

    def check_confined(self) -> None:
        """A link may have been added since the job was submitted."""
        if self.roots is not None:
            confined_paths(self.recipe, self.roots)

    def base_folder(self, run: RunFolder) -> Path:
        return self.hub.locate(run.recipe().model, read_pin(run.of("base_model")))

    def execute(self, key: CacheKey, work: Path, external: Any) -> Outcome:
        """Calls the stage's function, wherever it is placed. Its output is then in `work`."""
        run, base = self.run, self.base_folder(self.run) if self.stage.uses_model else None
        more = {"external": external, "base_folder": base, "report": self.report}
        job: Job[Any] = job_for(self.stage, key, self.recipe, run.path, work, run.home / "cache", self.log, **more)
        outcome = self.executor.run(self.stage, job, run)
        self.check_confined()
        return outcome
