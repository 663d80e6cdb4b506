"""What a generation takes from the ledger. A finished one keeps what it recorded, whatever was decided since."""

from pathlib import Path

from dagster import AssetExecutionContext, MaterializeResult, asset

from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.graph.partitions import generations
from mindxtrain_assets.graph.step import step
from mindxtrain_assets.pipeline.parentage import choose_parent
from mindxtrain_assets.pipeline.registry import Standing
from mindxtrain_assets.pipeline.store import StoreResource
from mindxtrain_assets.release.forgetting import uphold_tombstones
from mindxtrain_assets.resources.executor import ExecutorResource


@asset(partitions_def=generations, deps=["recipe"], group_name="inputs", kinds={"json"})
def tombstones(context: AssetExecutionContext, store: StoreResource, executor: ExecutorResource) -> MaterializeResult:
    """The rows that were forgotten before this generation began. It does not train on them."""
    with step(context, store, "tombstones") as current:
        uphold_tombstones(current.run.home, current.log)
        if current.run.is_sealed:
            return current.result(current.as_recorded())
        given = {"tombstones": Standing(Path(store.home)).read().as_artifact().model_dump(mode="json")}
        outside = {"the tombstones": digest_json(given)}
        return current.result(current.materialize(current.run.recipe(), executor.run, outside=outside, given=given))


@asset(partitions_def=generations, deps=["tombstones", "base_model"], group_name="inputs", kinds={"json"})
def parent(context: AssetExecutionContext, store: StoreResource, executor: ExecutorResource) -> MaterializeResult:
    """The champion that training continues from, with every row that it has learned; or else the base model."""
    with step(context, store, "parent") as current:
        if current.run.is_sealed:
            return current.result(current.as_recorded())
        recipe = current.run.recipe()
        chosen, notes = choose_parent(Standing(Path(store.home)).read(), current.run, recipe)
        given = {"parent": chosen.model_dump(mode="json"), "notes": notes}
        outside = {"the champion": digest_json(given)}
        return current.result(current.materialize(recipe, executor.run, outside=outside, given=given))
