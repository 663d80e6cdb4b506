"""Digests of what a stage reads from beyond the graph. They are part of its cause."""

from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.hashing import (
    digest_directory,
    digest_file,
    digest_files,
    digest_json,
    digest_listing,
)
from mindxtrain_assets.core.machine import this_machine, usable_threads
from mindxtrain_assets.metrics.rewards import reward_files
from mindxtrain_assets.model.engine.choices import device_for
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.resources.executor import ExecutorResource


def _rewards(recipe: Recipe) -> dict[str, str]:
    files = reward_files(recipe.train.method)
    return {"the reward functions": digest_json([digest_file(path) for path in files])} if files else {}


def for_plan(recipe: Recipe, executor: ExecutorResource) -> dict[str, str]:
    machine, cluster = this_machine(), executor.cluster()
    digests = {
        "the machine": cluster.placement if cluster else digest_json([machine.traits, device_for(recipe, machine)])
    }
    if not cluster and (threads := usable_threads(machine.cores)) < machine.cores:
        digests["OMP_NUM_THREADS"] = digest_json(threads)
    if plan := recipe.autotune.use_plan:
        if not Path(plan).is_file():
            raise InputError(f"autotune.use_plan: {plan} does not exist. Make it with `mindxtrain bench`.")
        digests["the given plan"] = digest_file(Path(plan))
    return digests


def for_checkpoint(recipe: Recipe, _: ExecutorResource) -> dict[str, str]:
    if not (folder := recipe.train.import_checkpoint):
        return _rewards(recipe)
    if not any(Path(folder, name).is_file() for name in ("adapter_config.json", "config.json")):
        raise InputError(f"{folder} holds neither adapter_config.json nor config.json. Give a checkpoint folder.")
    return {"the imported checkpoint": digest_directory(Path(folder))}


def for_evaluation(recipe: Recipe, _: ExecutorResource) -> dict[str, str]:
    harness = recipe.eval.harness
    if not (harness.tasks and harness.include_path):
        return _rewards(recipe)
    files = digest_files(Path(harness.include_path))
    return _rewards(recipe) | {
        "the task files": digest_listing({n: d for n, d in files.items() if "__pycache__" not in n})
    }
