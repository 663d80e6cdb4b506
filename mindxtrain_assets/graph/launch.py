"""Materializes a selection of the graph in this process, on the instance that the UI shows."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from dagster import (
    AssetKey,
    AssetSelection,
    DagsterInstance,
    DagsterRunStatus,
    ExecuteInProcessResult,
    RunsFilter,
)

from mindxtrain_assets.core.errors import InputError, MindxtrainError, StageError, first_line
from mindxtrain_assets.core.text import suggest
from mindxtrain_assets.graph.code_location import JOB, build_definitions
from mindxtrain_assets.graph.partitions import generations
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.resources.instance import open_instance
from mindxtrain_assets.resources.run_folder import RunFolder

LAUNCHED_HERE = "mindxtrain/command_line"


def _close_killed_runs(instance: DagsterInstance, name: str) -> None:
    """We hold the generation's lock, so a command-line run of it that still looks alive was killed."""
    unfinished = [DagsterRunStatus.NOT_STARTED, DagsterRunStatus.STARTED]
    for run in instance.get_runs(RunsFilter(tags={LAUNCHED_HERE: name}, statuses=unfinished)):
        instance.report_run_failed(run, "The process ended before the run did.")


def _failure(result: ExecuteInProcessResult) -> BaseException:
    for event in result.get_step_failure_events():
        data = event.step_failure_data
        if data.user_failure_data and "exit_code" in data.user_failure_data.metadata:
            code = data.user_failure_data.metadata["exit_code"].value
            return MindxtrainError(str(data.user_failure_data.description), int(str(code)))
        if data.error:
            if "Interrupt" in str(data.error.cls_name):
                return KeyboardInterrupt()
            cause = first_line(Exception((data.error.cause or data.error).message))
            return StageError(
                f"{event.step_key} failed: {cause}\n`mindxtrain ui` has the trace, in run {result.run_id}."
            )
    return StageError(f"The run failed. `mindxtrain ui` has its log, in run {result.run_id}.")


def materialize(home: Path, recipe: Recipe, until: str = "manifest", only: Sequence[str] = ()) -> dict[str, bool]:
    """Makes `until` and all that it needs, or just the assets in `only`. Says of each whether it was reused."""
    run = RunFolder(home, recipe.meta.run_name)
    job = build_definitions(home).resolve_job_def(JOB)
    graph = job.asset_layer.asset_graph
    if not graph.has(AssetKey(until)):
        names = [key.to_user_string() for key in graph.toposorted_asset_keys]
        raise InputError(f"--until: no asset is named {until}.{suggest(until, names)} Choose from {', '.join(names)}.")
    selection = (AssetSelection.assets(*only) if only else AssetSelection.assets(until).upstream()).resolve(graph)
    # Libraries print as they please, and standard output belongs to the command's result.
    with redirect_stdout(sys.stderr), run.locked(print), open_instance(home) as instance:
        _close_killed_runs(instance, run.name)
        instance.add_dynamic_partitions(str(generations.name), [run.name])
        result = job.execute_in_process(
            run_config={
                "loggers": {"progress": {}},
                "ops": {"recipe": {"config": {"recipe_yaml": recipe.snapshot()}}},
            },
            instance=instance,
            partition_key=run.name,
            asset_selection=list(selection),
            tags={LAUNCHED_HERE: run.name},
            raise_on_error=False,
        )
    if not result.success:
        raise _failure(result)
    made = (event.materialization for event in result.get_asset_materialization_events())
    return {each.asset_key.to_user_string(): bool(each.metadata["reused"].value) for each in made}
