"""The asset at which a run chooses its recipe."""

from pathlib import Path

from dagster import AssetExecutionContext, AssetsDefinition, Config
from pydantic import Field

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import some
from mindxtrain_assets.data.sources import data_overrides
from mindxtrain_assets.graph.assets import Events, as_asset, run_stage
from mindxtrain_assets.graph.logger import stage_logs
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.graph.release_assets import WATCHED
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.recipe.load import built_in_names, load_recipe, parse_overrides, parse_recipe, revise
from mindxtrain_assets.recipe.schema import Recipe


class RecipeChoice(Config):
    recipe: str = Field(
        default="",
        description=f"A recipe file, or one of: {', '.join(built_in_names())}. "
        "Empty keeps the generation's recipe, or gives a new generation the default one.",
    )
    data: str = Field(default="", description="mindX's data/memory, files, or cid://CID. Empty keeps the recipe's.")
    overrides: list[str] = Field(default=[], description="Changes to the recipe, each as dotted.key=value.")
    recipe_yaml: str = Field(default="", description="A whole recipe as text, in place of `recipe`.")

    def resolve(self, namespace: Namespace, run: RunFolder) -> Recipe:
        changes = (data_overrides(self.data) if self.data else {}) | parse_overrides(self.overrides)
        changes["meta.run_name"] = run.name
        if self.recipe_yaml:
            return parse_recipe(self.recipe_yaml, "recipe_yaml", changes)
        if self.recipe or run.of("recipe").exists():
            return load_recipe(self.recipe or run.of("recipe"), changes)
        return revise(namespace.target.recipe(), changes)


def _fitting(recipe: Recipe, namespace: Namespace) -> Recipe:
    """A graph's assets are fixed when it is loaded, so a run cannot add a stage or leave one out."""
    drawn = [stage.declared_at for stage in namespace.stages.values() if stage.declared_at]
    if list(recipe.stages) != drawn:
        raise InputError(
            f"stages: the recipe adds {some(list(recipe.stages)) or 'none'}, and this graph was loaded with "
            f"{some(drawn) or 'none'}. Start `mindxtrain ui` with this recipe, or give it to build_defs."
        )
    return recipe


def _say_which_data(context: AssetExecutionContext, recipe: Recipe, watched: str) -> None:
    (log, warn), taken = stage_logs(context.log, "recipe"), recipe.data.described
    if (
        recipe.data.is_on_disk
        and Path(str(recipe.data.path)).expanduser().resolve() == Path(watched).expanduser().resolve()
    ):
        log(f"it takes the watched folder, {watched}")
    else:
        warn(f"it takes {taken}, not the watched folder. For that, set `data: {watched}` in the config.")


def recipe_asset(namespace: Namespace, stage: Stage) -> AssetsDefinition:
    @as_asset(namespace, stage)
    def definition(context: AssetExecutionContext, config: RecipeChoice) -> Events:
        def chosen(run: RunFolder) -> Recipe:
            recipe = _fitting(config.resolve(namespace, run), namespace)
            if namespace.target.path and WATCHED not in context.run.tags:
                _say_which_data(context, recipe, namespace.target.path)
            return recipe

        yield from run_stage(context, namespace, stage, chosen)

    return definition
