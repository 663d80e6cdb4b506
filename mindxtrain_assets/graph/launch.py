"""Materializes a selection of the graph in this process, on the instance that the UI shows."""

import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from dagster import AssetKey, AssetSelection, Definitions, JobDefinition

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import suggest
from mindxtrain_assets.graph.code_location import JOB, definitions_of
from mindxtrain_assets.graph.failures import failure_of, with_whole_errors
from mindxtrain_assets.graph.logger import progress
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.graph.release_assets import PROMOTE_JOB
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.registry.watch.target import Target
from mindxtrain_assets.resources.instance import open_instance
from mindxtrain_assets.resources.liveness import close_killed_runs
from mindxtrain_assets.stages.catalog import STAGES, stages_of


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """A Dagster run leaves SIGTERM handled like SIGINT, which a shell's background job and its children ignore."""
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) != before:
            signal.signal(signal.SIGTERM, before)


def _execute(
    job: JobDefinition, run: RunFolder, ops: dict[str, Any], selection: list[AssetKey] | None = None
) -> dict[str, bool]:
    """Says of each asset that it made whether it was reused."""
    # Libraries print as they please, and standard output belongs to the command's result.
    with (
        with_whole_errors(),
        redirect_stdout(sys.stderr),
        _keeping_sigterm(),
        run.locked(print),
        open_instance(run.home) as instance,
    ):
        close_killed_runs(instance, run.home)
        instance.add_dynamic_partitions(JOB, [run.name])
        result = job.execute_in_process(
            run_config={"loggers": {"progress": {}}, "ops": ops},
            instance=instance,
            partition_key=run.name,
            asset_selection=selection,
            raise_on_error=False,
        )
        if not result.success:
            raise failure_of(instance, result.run_id)
    made = (event.materialization for event in result.get_asset_materialization_events())
    return {each.asset_key.to_user_string(): bool(each.metadata["reused"].value) for each in made}


def _job(run: RunFolder, name: str, stages: Mapping[str, Stage], cluster_file: Path | None = None) -> JobDefinition:
    definitions = definitions_of(Namespace(None, run.home, Target(), stages), cluster_file)
    return Definitions.merge(definitions, Definitions(loggers={"progress": progress})).resolve_job_def(name)


def materialize(
    home: Path, recipe: Recipe, until: str = "release", only: Sequence[str] = (), cluster_file: Path | None = None
) -> dict[str, bool]:
    """Makes `until` and all that it needs, or just the assets in `only`."""
    run = RunFolder(home, recipe.meta.run_name)
    job = _job(run, JOB, stages_of(recipe), cluster_file)
    graph = job.asset_layer.asset_graph
    if not graph.has(AssetKey(until)):
        names = [key.to_user_string() for key in graph.toposorted_asset_keys]
        raise InputError(f"--until: no asset is named {until}.{suggest(until, names)} Choose from {', '.join(names)}.")
    selection = (AssetSelection.assets(*only) if only else AssetSelection.assets(until).upstream()).resolve(graph)
    return _execute(job, run, {"recipe": {"config": {"recipe_yaml": recipe.snapshot()}}}, list(selection))


def promote(run: RunFolder, force: bool, reason: str, canary: float = 0.0) -> dict[str, bool]:
    config = {"force": force, "reason": redact(reason), "canary": canary}
    return _execute(_job(run, PROMOTE_JOB, STAGES), run, {"release": {"config": config}})
