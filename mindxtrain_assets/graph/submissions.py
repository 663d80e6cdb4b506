"""Generations that were submitted from outside, as queued Dagster runs. The instance is their only record."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from dagster import DagsterEventType, DagsterRunStatus, EventLogEntry, JobDefinition, RunRecord, RunsFilter
from dagster._core.events import DagsterEvent
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin
from filelock import FileLock

from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.graph.assets import ROOTS
from mindxtrain_assets.graph.code_location import JOB, definitions_of, namespace_from_environment
from mindxtrain_assets.graph.failures import failure_of
from mindxtrain_assets.graph.sensor import PARTITION
from mindxtrain_assets.graph.steps import is_a_step
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.resources.instance import open_instance
from mindxtrain_assets.resources.liveness import LOCATION, close_killed_runs

Status = Literal["pending", "running", "succeeded", "failed", "cancelled"]
Event = dict[str, Any]
SUBMITTED, JOB_ID = "mindxtrain/submitted", "mindxtrain/job_id"
_FACTS = ("recipe", "backend", "base_model")
_STATUS: dict[str, Status] = {
    "STARTED": "running",
    "CANCELING": "running",
    "SUCCESS": "succeeded",
    "FAILURE": "failed",
    "CANCELED": "cancelled",
}
_CHANGES: dict[DagsterEventType, Status] = {
    DagsterEventType.RUN_ENQUEUED: "pending",
    DagsterEventType.RUN_START: "running",
    DagsterEventType.RUN_SUCCESS: "succeeded",
    DagsterEventType.RUN_FAILURE: "failed",
    DagsterEventType.RUN_CANCELED: "cancelled",
}
_STEP = ("step", "loss", "lr", "grad_norm", "tokens_per_s", "total_steps", "mean_token_accuracy", "entropy")
_UNFINISHED = [status for status in DagsterRunStatus if _STATUS.get(status.value) in (None, "running")]
_SWEEP_SECONDS = 5


def new_job_id() -> str:
    return uuid.uuid4().hex[:12]


@dataclass(frozen=True)
class Submitted:
    job_id: str
    run_id: str
    run: RunFolder
    status: Status
    created_at: datetime
    facts: dict[str, str]

    @property
    def is_over(self) -> bool:
        return self.status not in ("pending", "running")


class Submissions:
    def __init__(self, home: Path) -> None:
        self.home, self.instance, self._swept = home, open_instance(home), -float(_SWEEP_SECONDS)
        self.namespace = namespace_from_environment(home)

    @cached_property
    def job(self) -> JobDefinition:
        return definitions_of(self.namespace).resolve_job_def(JOB)

    def _from(self, record: RunRecord) -> Submitted:
        run = record.dagster_run
        facts = {name: run.tags[f"mindxtrain/{name}"] for name in _FACTS}
        folder, status = RunFolder(self.home, run.tags[PARTITION]), _STATUS.get(run.status.value, "pending")
        return Submitted(run.tags[JOB_ID], run.run_id, folder, status, record.create_timestamp.astimezone(UTC), facts)

    def _records(self, **wanted: Any) -> list[Submitted]:
        if time.monotonic() - self._swept > _SWEEP_SECONDS:
            self._swept = time.monotonic()
            close_killed_runs(self.instance, self.home)
        return list(map(self._from, self.instance.get_run_records(RunsFilter(**wanted))))

    def all(self) -> list[Submitted]:
        """Newest first. A job that was launched again in the UI is its newest run."""
        jobs = self._records(tags={SUBMITTED: "true"})
        return list({job.job_id: job for job in reversed(jobs)}.values())[::-1]

    def unfinished(self) -> list[Submitted]:
        return self._records(tags={SUBMITTED: "true"}, statuses=_UNFINISHED)

    def get(self, job_id: str) -> Submitted | None:
        if not (job_id.isascii() and job_id.isalnum()):
            return None
        return next(iter(self._records(tags={JOB_ID: job_id})), None)

    def submit(self, job_id: str, recipe: Recipe, label: str, roots: Sequence[Path] | None = None) -> Submitted:
        """With `roots`, the run reads no path outside them."""
        name, facts = recipe.meta.run_name, (label, recipe.train.backend, recipe.model.name)
        tags = {SUBMITTED: "true", JOB_ID: job_id, PARTITION: name} | self.namespace.run_tags
        tags |= {} if roots is None else {ROOTS: json.dumps(list(map(str, roots)))}
        location = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(LOCATION), "__repository__")
        self.instance.add_dynamic_partitions(JOB, [name])
        run = self.instance.create_run_for_job(
            self.job,
            run_config=self.namespace.run_config("recipe", recipe_yaml=recipe.snapshot()),
            tags=tags | {f"mindxtrain/{key}": value for key, value in zip(_FACTS, facts, strict=True)},
            remote_job_origin=RemoteJobOrigin(location, JOB),
        )
        self.instance.report_dagster_event(DagsterEvent.job_enqueue(run), run_id=run.run_id)
        return self._records(run_ids=[run.run_id])[0]

    def cancel(self, job: Submitted) -> bool:
        """A run is interrupted once. A second interrupt would hit it as it cleans up, and make it fail."""
        from dagster._core.errors import DagsterError

        deadline = time.monotonic() + 60
        with FileLock(self.home / "dagster" / "cancel.lock"):
            # A run that is being launched has no process to interrupt yet.
            while (run := self.instance.get_run_by_id(job.run_id)) and time.monotonic() < deadline:
                if run.status != DagsterRunStatus.STARTING:
                    break
                time.sleep(0.25)
            if run is None or run.is_finished:
                return False
            try:
                return run.status == DagsterRunStatus.CANCELING or self.instance.run_coordinator.cancel_run(job.run_id)
            except DagsterError:
                return False

    def _event(self, job: Submitted, entry: EventLogEntry) -> Event | None:
        if (event := entry.dagster_event) is None:
            level = {"30": "warning", "40": "error", "50": "error"}.get(str(entry.level), "info")
            return {"kind": "log", "line": redact(entry.user_message), "level": level}
        if status := _CHANGES.get(event.event_type):
            message = str(failure_of(self.instance, job.run_id)) if status == "failed" else event.message or ""
            return {"kind": "status", "status": status, "message": redact(message)}
        if is_a_step(event):
            figures = {name: value.value for name, value in event.engine_event_data.metadata.items()}
            return {"kind": "step"} | {name: figures.get(name) for name in _STEP}
        is_evaluation = event.is_step_materialization and event.step_key == "eval_report"
        if is_evaluation and (record := job.run.record("eval_report")):
            trained = job.run.record("checkpoint")
            step = trained and trained.summary.get("steps")
            return {"kind": "eval", "step": step, "suite": "holdout", "metrics": record.summary["scores"]["new"]}
        return None

    def events(self, job: Submitted, cursor: str | None) -> tuple[list[Event], str]:
        page = self.instance.get_records_for_run(job.run_id, cursor)
        events = (self._event(job, record.event_log_entry) for record in page.records)
        return [{"kind": event["kind"], "run_id": job.job_id} | event for event in events if event], page.cursor
