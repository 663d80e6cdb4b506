"""Digests of what a stage reads from beyond the graph. They are part of its cause."""

from pathlib import Path

from mindxtrain_assets.autotune.choices import device_for
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.hashing import (
    digest_directory,
    digest_file,
    digest_files,
    digest_json,
    digest_listing,
)
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.recipe.schema import Recipe


def for_plan(recipe: Recipe) -> dict[str, str]:
    machine = this_machine()
    digests = {"the machine": digest_json([machine.traits, device_for(recipe, machine)])}
    if plan := recipe.autotune.use_plan:
        if not Path(plan).is_file():
            raise InputError(f"autotune.use_plan: {plan} does not exist. Make it with `mindxtrain bench`.")
        digests["the given plan"] = digest_file(Path(plan))
    return digests


def for_checkpoint(recipe: Recipe) -> dict[str, str]:
    if not (folder := recipe.train.import_checkpoint):
        return {}
    if not any(Path(folder, name).is_file() for name in ("adapter_config.json", "config.json")):
        raise InputError(f"{folder} holds neither adapter_config.json nor config.json. Give a checkpoint folder.")
    return {"the imported checkpoint": digest_directory(Path(folder))}


def for_evaluation(recipe: Recipe) -> dict[str, str]:
    harness = recipe.eval.harness
    if not (harness.tasks and harness.include_path):
        return {}
    files = digest_files(Path(harness.include_path))
    return {"the task files": digest_listing({n: d for n, d in files.items() if "__pycache__" not in n})}
