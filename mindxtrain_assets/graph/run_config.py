"""The config of a Dagster run that we start."""

from typing import Any

from mindxtrain_assets.recipe.schema import Recipe


def run_config(asset: str, config: dict[str, Any], logger: str) -> dict[str, Any]:
    """Without a named logger, Dagster prints each of its own events too."""
    return {"loggers": {logger: {}}, "ops": {asset: {"config": config}}}


def generation_config(recipe: Recipe, logger: str = "console") -> dict[str, Any]:
    return run_config("recipe", {"recipe_yaml": recipe.snapshot()}, logger)
