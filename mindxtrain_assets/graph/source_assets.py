"""Where a generation starts: its recipe, its base model and its source files."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from dagster import AssetExecutionContext, Config, MaterializeResult, asset
from pydantic import Field

from mindxtrain_assets.core.errors import InputError, MindxtrainError
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_bytes, digest_json
from mindxtrain_assets.core.text import some
from mindxtrain_assets.data.gather import asked_for, gather
from mindxtrain_assets.data.sources import check_readable, data_overrides
from mindxtrain_assets.graph.partitions import generations
from mindxtrain_assets.graph.preflight import check_model, check_recipe
from mindxtrain_assets.graph.step import Step, step
from mindxtrain_assets.pipeline.hub import HubResource
from mindxtrain_assets.pipeline.parentage import carried_from
from mindxtrain_assets.pipeline.registry import Standing
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.stages import STAGES
from mindxtrain_assets.pipeline.store import StoreResource
from mindxtrain_assets.provenance.ancestry import read_tombstones
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.recipe.confined import copy_inside
from mindxtrain_assets.recipe.data import Data
from mindxtrain_assets.recipe.load import (
    built_in_names,
    load_recipe,
    parse_overrides,
    parse_recipe,
    revise,
)
from mindxtrain_assets.recipe.schema import Recipe, differing_keys
from mindxtrain_assets.registry.departed import remember_working_folder
from mindxtrain_assets.registry.watch.target import Target
from mindxtrain_assets.resources.executor import ExecutorResource
from mindxtrain_assets.stages.dream_snapshot.build import FILES


class RecipeChoice(Config):
    recipe: str = Field(
        default="",
        description=f"A recipe file, or one of: {', '.join(built_in_names())}. "
        "Empty keeps the generation's recipe, or gives a new generation the default one.",
    )
    data: str = Field(default="", description="mindX's data/memory, files, or cid://CID. Empty keeps the recipe's.")
    overrides: list[str] = Field(default=[], description="Changes to the recipe, each as dotted.key=value.")
    recipe_yaml: str = Field(default="", description="A whole recipe as text, in place of `recipe`.")

    def resolve(self, run: RunFolder) -> Recipe:
        changes = (data_overrides(self.data) if self.data else {}) | parse_overrides(self.overrides)
        changes["meta.run_name"] = run.name
        if self.recipe_yaml:
            return parse_recipe(self.recipe_yaml, "recipe_yaml", changes)
        if self.recipe or run.of("recipe").exists():
            return load_recipe(self.recipe or run.of("recipe"), changes)
        return revise(Target.from_environment().recipe(), changes)


@asset(partitions_def=generations, group_name="inputs", kinds={"yaml"})
def recipe(
    context: AssetExecutionContext, config: RecipeChoice, store: StoreResource, executor: ExecutorResource
) -> MaterializeResult:
    """The resolved recipe, with every default written out. Choose one in this asset's config."""
    with step(context, store, "recipe") as current:
        run = current.run
        chosen = config.resolve(run)
        current.check_confined(chosen)
        if run.is_sealed and run.record("recipe") is None:
            raise run.refusal("format from the run of mindxtrain 1.x that has this name")
        if run.is_sealed and (keys := differing_keys(chosen.flat(), run.recipe().flat())):
            raise run.refusal(some(keys))
        check_recipe(chosen, current, executor.cluster())
        if run.is_sealed:
            return current.result(current.as_recorded())
        outside = {"the recipe": digest_bytes(chosen.snapshot().encode())}
        return current.result(current.materialize(chosen, executor.run, outside=outside))


@asset(partitions_def=generations, deps=[recipe], group_name="inputs", kinds={"huggingface"})
def base_model(
    context: AssetExecutionContext, store: StoreResource, executor: ExecutorResource, hub: HubResource
) -> MaterializeResult:
    """The model that training starts from, pinned to a commit and to the digest of each file."""
    with step(context, store, "base_model") as current:
        run = current.run
        chosen, earlier = run.recipe(), run.record("base_model")
        is_same = earlier and earlier.cause.settings == STAGES["base_model"].settings(chosen)
        pin = hub.pin(
            chosen.model,
            read_pin(run.of("base_model")) if is_same and run.of("base_model").exists() else None,
        )
        check_model(chosen, pin, current, executor.cluster())
        given = {"pin": pin.model_dump(mode="json")}
        outside = {"the base model's files": digest_json(given["pin"])}
        return current.result(current.materialize(chosen, executor.run, outside=outside, given=given))


def _store_sources(current: Step, data: Data) -> tuple[list[dict[str, Any]], dict[str, Any] | None]:
    """What this generation has downloaded is not downloaded again."""
    run = current.run
    earlier: dict[str, Any] = {}
    with suppress(MindxtrainError):
        earlier = read_json(run.checked("dream_snapshot", f"snapshot/{FILES}")) if data.is_remote else {}
    origin = earlier.get("origin")
    is_pinned = origin and origin["pinned_to"] and origin["asked"] == asked_for(data)
    if is_pinned and all(current.store.holds(file["blake3"]) for file in earlier["files"]):
        return earlier["files"], origin
    if data.is_remote:
        current.log(f"downloading {data.described}")
    with run.workspace() as work:
        gathered = gather(data, work, origin)
        for note in gathered.notes:
            current.warn(note)
        files = gathered.files
        if (roots := current.roots) is not None:
            current.check_confined()
            for file in files:
                check_readable(file.path)
            allowed = [*roots, work.resolve()]
            files = [replace(f, path=copy_inside(f.path, work / f"{n}.inside", allowed)) for n, f in enumerate(files)]
        return current.store.ingest(files, work), gathered.origin


@asset(partitions_def=generations, deps=["tombstones", "parent"], group_name="inputs", kinds={"json"})
def dream_snapshot(
    context: AssetExecutionContext, store: StoreResource, executor: ExecutorResource
) -> MaterializeResult:
    """The source files as they were, stored once by content, every row with its file and line, and any rows that are
    carried over from earlier generations."""
    with step(context, store, "dream_snapshot") as current:
        run, chosen = current.run, current.run.recipe()
        purged = Standing(run.home).read().purged
        if not run.is_sealed and purged - set(read_tombstones(run.checked("tombstones", "tombstones.json")).purged):
            raise InputError(f"A row was purged after {run.name} began. Materialize tombstones again.")
        if run.is_sealed and chosen.data.is_remote:
            return current.result(current.as_recorded())
        with store.storing_sources():
            files, origin = _store_sources(current, chosen.data)
            outside = {"the source files": digest_json(files)} | ({"the origin": digest_json(origin)} if origin else {})
            given = {"files": files, "blobs": str(store.blobs), "origin": origin}
            if not run.is_sealed:
                given["carried_from"] = carried_from(run)
                remember_working_folder(run)
            return current.result(current.materialize(chosen, executor.run, outside=outside, given=given))
