"""`build_defs` as a Dagster Component, for the `defs.yaml` of a `dg` project."""

from pathlib import Path
from typing import Any

from dagster import Component, ComponentLoadContext, Definitions, Model, Resolvable
from pydantic import Field

from mindxtrain_assets.graph.code_location import build_defs
from mindxtrain_assets.recipe.load import DEFAULT_RECIPE, built_in_names


class ModelComponent(Component, Model, Resolvable):
    """One mindxtrain model: its assets, checks, jobs and sensor. Paths are relative to this defs.yaml."""

    recipe: str = Field(DEFAULT_RECIPE, description="A recipe file, or a built-in name.")
    name: str | None = Field(None, description="Prefixes its names, and gives it a home and a champion of its own.")
    overrides: list[str] = Field([], description="Changes to the recipe, each as dotted.key=value.")
    watch: str | None = Field(None, description="A folder of dreams. Without one, the sensor stays off.")
    home: str | None = Field(None, description="Where everything is kept. By default, MINDXTRAIN_HOME.")
    cluster: str | None = Field(None, description="A cluster file, to run the GPU stages in pods.")

    def build_defs(self, context: ComponentLoadContext) -> Definitions:
        def beside(path: str) -> Path:
            return context.path / Path(path).expanduser()

        paths: dict[str, Any] = {
            key: beside(path) for key in ("watch", "home", "cluster") if (path := getattr(self, key))
        }
        recipe = self.recipe if self.recipe in built_in_names() else beside(self.recipe)
        return build_defs(recipe, self.name, overrides=self.overrides, **paths)
