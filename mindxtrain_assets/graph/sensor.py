"""The sensor that starts a generation when dreams arrive. Dagster's own run history is its memory."""

import os
import time
from contextlib import suppress
from typing import Any

from dagster import (
    DagsterInstance,
    DagsterRunStatus,
    DefaultSensorStatus,
    RunRequest,
    RunsFilter,
    SensorDefinition,
    SensorEvaluationContext,
    SensorResult,
    sensor,
)
from pydantic import ValidationError

from mindxtrain_assets.clients.webhook import notify
from mindxtrain_assets.core.errors import MindxtrainError, describe_os_error
from mindxtrain_assets.core.text import duration, printable
from mindxtrain_assets.graph.failures import failure_of
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.graph.release_assets import WATCHED
from mindxtrain_assets.pipeline.display import without_row_text
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.recipe.retraining import Watch
from mindxtrain_assets.registry.watch.decision import Cursor, decide
from mindxtrain_assets.resources.liveness import close_killed_runs, is_ours
from mindxtrain_assets.stages.gate.verdicts import last_verdict

PARTITION, REPORTED = "dagster/partition", "mindxtrain/failure_reported"
_UNFINISHED = [
    status
    for status in DagsterRunStatus
    if status not in (DagsterRunStatus.SUCCESS, DagsterRunStatus.FAILURE, DagsterRunStatus.CANCELED)
]


def _report_failures(context: SensorEvaluationContext, namespace: Namespace, settings: Watch) -> None:
    failed = RunsFilter(job_name=namespace.named("generation"), statuses=[DagsterRunStatus.FAILURE])
    for run in context.instance.get_runs(failed, limit=20)[::-1]:
        if WATCHED in run.tags and REPORTED not in run.tags and is_ours(context.instance, run, namespace.home):
            name, attempt = run.tags[PARTITION], int(run.tags[WATCHED])
            text = f"{name} failed in attempt {attempt} of {settings.max_attempts}: "
            text += str(failure_of(context.instance, run.run_id))
            context.log.warning(printable(text))
            again = attempt < settings.max_attempts
            webhook = os.environ | namespace.resource(context, "webhook").environment()
            facts = {"run_id": run.run_id, "attempt": attempt, "will_retry": again}
            notify("failure", name, text, context.log.warning, webhook, **facts)
            context.instance.add_run_tags(run.run_id, {REPORTED: "true"})


def _next_attempt(instance: DagsterInstance, run: RunFolder, settings: Watch) -> int | str:
    """Its number, or why there is none."""
    records = instance.get_run_records(RunsFilter(tags={PARTITION: run.name}))
    attempts = [record for record in records if WATCHED in record.dagster_run.tags]
    attempts = [record for record in attempts if is_ours(instance, record.dagster_run, run.home)]
    last = attempts[0].dagster_run if attempts else None
    if (not last or not last.is_failure) and (verdict := last_verdict(run)):
        return f"These rows made {run.name}, which was {verdict}. Waiting for more."
    if not last:
        return 1
    again = "Waiting for more rows or another recipe; or launch it again in the UI."
    if not last.is_failure:
        return f"The run of {run.name} ended as {last.status.value.lower()}. {again}"
    if len(attempts) >= settings.max_attempts:
        return f"{run.name} failed {len(attempts)} times. {again} The cause: {failure_of(instance, last.run_id)}"
    if (wait := (attempts[0].end_time or 0) + settings.retry_seconds * 2 ** (len(attempts) - 1) - time.time()) > 0:
        return f"{run.name} failed, and is tried again in {duration(wait)}."
    return len(attempts) + 1


def _tick(context: SensorEvaluationContext, namespace: Namespace) -> SensorResult:
    home, recipe = namespace.home, namespace.target.recipe()
    close_killed_runs(context.instance, home)
    _report_failures(context, namespace, recipe.watch)
    for busy in context.instance.get_runs(RunsFilter(statuses=_UNFINISHED)):
        if PARTITION in busy.tags and is_ours(context.instance, busy, home):
            return SensorResult(skip_reason=f"{busy.tags[PARTITION]} is running; one generation at a time.")
    cursor = Cursor()
    with suppress(ValidationError):
        cursor = Cursor.model_validate_json(context.cursor or "{}")
    cursor, reason = decide(home, recipe, cursor, time.time())
    attempt = reason or _next_attempt(context.instance, RunFolder(home, cursor.generation), recipe.watch)
    if isinstance(attempt, str):
        return SensorResult(skip_reason=printable(without_row_text(attempt)), cursor=cursor.model_dump_json())
    context.log.info(f"{cursor.new_rows} new rows: starting {cursor.generation}, attempt {attempt}.")
    loggers: dict[str, Any] = {"loggers": {namespace.sensor_logger: {}}} if namespace.sensor_logger else {}
    request = RunRequest(
        run_key=f"{cursor.generation}/{attempt}",  # Dagster never runs a key twice, even one that failed.
        partition_key=cursor.generation,
        run_config=namespace.run_config("recipe", recipe_yaml=recipe.snapshot()) | loggers,
        tags={WATCHED: str(attempt)} | namespace.run_tags,
    )
    partition = namespace.partitions.build_add_request([cursor.generation])
    return SensorResult([request], dynamic_partitions_requests=[partition], cursor=cursor.model_dump_json())


def dreams_sensor(namespace: Namespace, job_name: str) -> SensorDefinition:
    target, interval = namespace.target, Watch().interval_seconds
    with suppress(MindxtrainError, OSError):  # Each tick says what is wrong with the recipe.
        interval = target.recipe().watch.interval_seconds if target.path else interval

    @sensor(
        name=namespace.named("dreams"),
        job_name=job_name,
        required_resource_keys={namespace.resource_key("webhook")},
        minimum_interval_seconds=interval,
        default_status=DefaultSensorStatus.RUNNING if target.path else DefaultSensorStatus.STOPPED,
        description="Starts one generation once the watched dreams are quiet and hold enough new rows.",
    )
    def dreams(context: SensorEvaluationContext) -> SensorResult:
        if not target.path:
            return SensorResult(skip_reason="Nothing is watched. Start with `mindxtrain ui --watch PATH`.")
        try:
            return _tick(context, namespace)
        except (MindxtrainError, OSError) as error:
            reason = describe_os_error(error) if isinstance(error, OSError) else str(error)
            return SensorResult(skip_reason=printable(without_row_text(reason)))

    return dreams
