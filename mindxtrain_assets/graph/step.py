"""What every asset does around its own work: take the lock, call the store, report the result."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dagster import AssetCheckResult, AssetExecutionContext, DataVersion, MaterializeResult
from dagster._core.events import EngineEventData

from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import duration
from mindxtrain_assets.graph.checks import run_checks
from mindxtrain_assets.graph.failures import as_failure
from mindxtrain_assets.graph.metadata import describe
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.store import Materialized, StoreResource
from mindxtrain_assets.recipe.confined import confined_paths
from mindxtrain_assets.recipe.schema import Recipe

TRAINING_STEP = "Training step"
ROOTS = "mindxtrain/roots"
"""The tag of a run whose recipe came from the network: the folders that it may read, as JSON."""


@dataclass(frozen=True)
class Step:
    context: AssetExecutionContext
    store: StoreResource
    run: RunFolder
    asset: str

    def log(self, message: str) -> None:
        self.context.log.info(f"{self.asset}: {redact(message)}")

    def warn(self, note: str) -> None:
        self.context.log.warning(f"{self.asset}: {redact(note)}")

    def report(self, figures: dict[str, float]) -> None:
        """At once: events that a step yields wait for its end."""
        step = self.context.op_execution_context.get_step_execution_context().step.key
        data = EngineEventData(dict(figures))
        self.context.instance.report_engine_event(TRAINING_STEP, self.context.run, data, step_key=step)

    def will_make(self, asset: str) -> bool:
        """Whether this run goes as far as `asset`, and may have to build it."""
        selected = {key.to_user_string() for key in self.context.job_def.asset_layer.executable_asset_keys}
        return asset in selected and not self.run.is_sealed

    @property
    def roots(self) -> list[Path] | None:
        tag = self.context.run.tags.get(ROOTS)
        return None if tag is None else list(map(Path, json.loads(tag)))

    def check_confined(self, recipe: Recipe | None = None) -> None:
        """A link may have been added since the job was submitted."""
        if (roots := self.roots) is not None:
            confined_paths(recipe or self.run.recipe(), roots)

    def materialize(self, recipe: Recipe, build: Callable[[Job], Outcome], **sources: Any) -> Materialized:
        def confined(job: Job) -> Outcome:
            outcome = build(job)
            self.check_confined(recipe)
            return outcome

        made = self.store.materialize(self.run, self.asset, recipe, confined, self.log, **sources)
        for note in made.record.notes:
            self.warn(note)
        self.log("reused" if made.reused else f"done in {duration(made.record.seconds)}")
        return made

    def as_recorded(self) -> Materialized:
        self.log("reused")
        return Materialized(self.run.require(self.asset), reused=True)

    def result(self, made: Materialized) -> MaterializeResult:
        checks: list[AssetCheckResult] = run_checks(self.context, made.record)
        return MaterializeResult(
            data_version=DataVersion(made.record.digest),
            metadata=describe(self.run, made),
            check_results=checks,
        )


@contextmanager
def step(context: AssetExecutionContext, store: StoreResource, asset: str) -> Iterator[Step]:
    with as_failure(asset):
        current = Step(context, store, store.generation(context.partition_key), asset)
        with current.run.locked(current.log):
            if asset != "recipe":
                current.check_confined()
            yield current
