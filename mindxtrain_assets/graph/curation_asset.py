"""Curation, with what it needs from beyond the graph: the eval tasks' questions and an embedding model."""

from typing import Any

from dagster import AssetExecutionContext, MaterializeResult, asset

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.graph.partitions import generations
from mindxtrain_assets.graph.step import step
from mindxtrain_assets.metrics.overlap import task_questions
from mindxtrain_assets.model.engine.choices import device_for
from mindxtrain_assets.pipeline.hub import HubResource
from mindxtrain_assets.pipeline.store import StoreResource
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.resources.executor import ExecutorResource
from mindxtrain_assets.stages.curation.build import EMBEDDER


def _questions(recipe: Recipe) -> dict[str, Any]:
    """A run that evaluates has already refused tasks that do not load. One that only trains may go on, since
    evaluation withholds the score of a task that the trained rows quote."""
    try:
        is_wanted = recipe.eval.harness.tasks and recipe.data.eval_overlap == "set_aside"
        return {"questions": task_questions(recipe.eval.harness) if is_wanted else {}, "notes": []}
    except InputError as error:
        return {"questions": {}, "notes": [f"Overlap with the eval tasks was not checked. {first_line(error)}"]}


@asset(partitions_def=generations, deps=["dream_snapshot"], group_name="corpus", kinds={"json"})
def curation(
    context: AssetExecutionContext, store: StoreResource, executor: ExecutorResource, hub: HubResource
) -> MaterializeResult:
    """The rows that are left out: those that hold a secret, quote an eval task or nearly repeat an earlier row."""
    with step(context, store, "curation") as current:
        if current.run.is_sealed and current.run.record("curation") is None:
            return MaterializeResult(metadata={"notes": "The release that made it had no curation.", "reused": True})
        if current.run.is_sealed:
            return current.result(current.as_recorded())
        recipe = current.run.recipe()
        given = _questions(recipe)
        outside = {"the eval tasks": digest_json(given)}
        if semdedup := recipe.data.dedupe.semdedup:
            folder, outside[EMBEDDER] = hub.embedder(semdedup.model)
            given |= {"embedder": str(folder), "device": device_for(recipe, this_machine())}
        return current.result(current.materialize(recipe, executor.run, outside=outside, given=given))
