"""What a recipe from the network may not do. A test holds every key that takes free text against these rules."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.recipe.applicability import DEFAULTS
from mindxtrain_assets.recipe.confined import confined_paths
from mindxtrain_assets.recipe.load import revise
from mindxtrain_assets.recipe.methods import BUILT_IN_REWARDS
from mindxtrain_assets.recipe.schema import Recipe, is_under

FIXED = {
    "train.env": "set environment variables",
    "model.trust_remote_code": "enable remote code",
    "eval.harness.run_unsafe_code": "run code",
    "eval.harness.include_path": "run code",
    "stages": "run code",
    "data.transforms": "run code",
    "eval.metrics": "run code",
    "data.gateway": "name a destination",
    "publish.public": "name a destination",
    "publish.hf": "name a destination",
    "publish.lighthouse": "name a destination",
    "publish.mindx": "name a destination",
    "publish.on_promotion": "name a destination",
    "serve.on_promotion": "name a destination",
    "serve.register_as_fallback": "name a destination",
    "serve.tag": "name a destination",
}


def _faults(recipe: Recipe) -> Iterator[str]:
    flat = recipe.flat()
    for key, value in flat.items():
        what = next((what for section, what in FIXED.items() if is_under(key, section)), None)
        if what and value != DEFAULTS.get(key) and (key, value) != ("train.env", {}):
            yield f"{key}: a submitted recipe may not {what}. Remove it."
    if set(flat.get("train.method.rewards", ())) - set(BUILT_IN_REWARDS):
        yield f"train.method.rewards: a submitted recipe may not run code. Use {' or '.join(BUILT_IN_REWARDS)}."
    if any(not re.fullmatch(r"\w[\w-]*", task) or os.path.lexists(task) for task in recipe.eval.harness.tasks):
        yield "eval.harness.tasks: a submitted recipe names lm-eval's own tasks, not files."
    if recipe.train.cpu_throttle.nice_level < 0:
        yield "train.cpu_throttle.nice_level: a submitted recipe may not raise its priority. Use 0 or more."


def confine(recipe: Recipe, roots: Sequence[Path]) -> Recipe:
    if faults := list(_faults(recipe)):
        raise InputError("\n".join(faults))
    return revise(recipe, confined_paths(recipe, roots))
