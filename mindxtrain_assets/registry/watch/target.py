"""What is watched. It reaches Dagster's own processes through their environment."""

import json
import os
from dataclasses import dataclass
from typing import Self

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.data.sources import data_overrides
from mindxtrain_assets.recipe.load import DEFAULT_RECIPE, load_recipe, parse_overrides
from mindxtrain_assets.recipe.schema import Recipe


@dataclass(frozen=True)
class Target:
    path: str = ""
    recipe_name: str = DEFAULT_RECIPE
    overrides: tuple[str, ...] = ()

    @classmethod
    def from_environment(cls) -> Self:
        try:
            overrides = json.loads(os.environ.get("MINDXTRAIN_SET") or "[]")
        except ValueError:
            overrides = None
        if not isinstance(overrides, list):
            raise InputError('MINDXTRAIN_SET is not a JSON list. Write ["data.max_samples=320"].')
        recipe = os.environ.get("MINDXTRAIN_RECIPE") or DEFAULT_RECIPE
        return cls(os.environ.get("MINDXTRAIN_WATCH", ""), recipe, tuple(map(str, overrides)))

    def to_environment(self) -> dict[str, str]:
        overrides = json.dumps(self.overrides)
        return {"MINDXTRAIN_WATCH": self.path, "MINDXTRAIN_RECIPE": self.recipe_name, "MINDXTRAIN_SET": overrides}

    def recipe(self) -> Recipe:
        """Read on every tick, so that an edit needs no restart."""
        source = data_overrides(self.path) if self.path else {}
        return load_recipe(self.recipe_name, source | parse_overrides(self.overrides))
