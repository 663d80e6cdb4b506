"""Where a training step's figures go: one event in Dagster, the live curve's file, and the recipe's trackers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

from dagster import AssetExecutionContext
from dagster._core.events import DagsterEvent, EngineEventData

from mindxtrain_assets.clients.trackers import TRACKERS, Send
from mindxtrain_assets.core.errors import first_line
from mindxtrain_assets.core.files import to_json_line
from mindxtrain_assets.graph.metadata import to_dagster
from mindxtrain_assets.pipeline.display import Page
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.progress import Figures, progress_path, step_line
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.registry.estimates import by_a_forerunner, by_training_speed

_NOT_TRACKED = ("step", "total_steps", "seconds_left")


def is_a_step(event: DagsterEvent) -> bool:
    return event.is_engine_event and "total_steps" in event.engine_event_data.metadata


class StepReporter:
    def __init__(
        self, dagster: AssetExecutionContext, run: RunFolder, upcoming: list[str], warn: Log, cleanup: ExitStack
    ) -> None:
        self.dagster, self.run, self.upcoming, self.warn, self.cleanup = dagster, run, upcoming, warn, cleanup
        self.recipe: Any = None
        self.trackers: dict[str, Send] = {}

    @cached_property
    def _forerunner(self) -> dict[str, float] | None:
        return found[1] if (found := by_a_forerunner(self.run.home, self.recipe)) else None

    @cached_property
    def _held_out(self) -> int:
        return int(self.run.records()["packed_shards"].summary["funnel"]["held_out"])

    def _seconds_after(self, figures: Figures) -> float:
        speed = figures["tokens_per_s"]
        seconds = self._forerunner or by_training_speed(
            self.recipe, speed / figures["rows_per_s"], speed, self._held_out
        )
        return sum(seconds.get(name, 0) for name in self.upcoming)

    @contextmanager
    def _tolerating(self, name: str) -> Iterator[None]:
        """A tracker that fails is given up. It never ends a training."""
        try:
            yield
        except Exception as error:
            self.trackers.pop(name, None)
            self.warn(f"train.report_to: {name} gets no more figures, as it failed: {first_line(error)}")

    def _open(self, name: str) -> None:
        tracker = TRACKERS[name](self.run.home, self.recipe.meta.project, self.run.name)
        self.trackers[name] = tracker.__enter__()

        @self.cleanup.push
        def close(*fault: Any) -> None:
            with self._tolerating(name):
                tracker.__exit__(*fault)

    def __call__(self, figures: Figures) -> None:
        if is_first := self.recipe is None:
            self.recipe = self.run.recipe()
            for name in self.recipe.train.report_to:
                with self._tolerating(name):
                    self._open(name)
        after, dagster = self._seconds_after(figures), self.dagster
        shown = to_dagster({"live curve": Page("training")} if is_first else {}, self.run, dagster.instance)
        line, data = f"checkpoint: {step_line(figures, after)}", EngineEventData({**figures, **shown})
        # Through the log, it is sent at once. Events that a step yields wait for its end.
        step = dagster.get_step_execution_context().step.key
        event = DagsterEvent("ENGINE_EVENT", dagster.job_name, event_specific_data=data, message=line, step_key=step)
        dagster.log.info(line, extra={"dagster_event": event, "whole": line})
        with suppress(OSError):
            (path := progress_path(self.run.home, self.run.name)).parent.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                file.write(to_json_line({**figures, "seconds_after": after}))
        for name, send in list(self.trackers.items()):
            with self._tolerating(name):
                send(int(figures["step"]), {key: value for key, value in figures.items() if key not in _NOT_TRACKED})
