"""What a recipe needs of the place where it trains. A run checks it first, and `doctor` lists it."""

from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.extras import require
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.metrics.rewards import load_rewards, reward_files
from mindxtrain_assets.model.engine.choices import device_for
from mindxtrain_assets.pipeline import vllm
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.recipe.schema import Recipe


def check_rewards(recipe: Recipe, load: bool = True) -> None:
    """Loading runs the user's files."""
    for path in reward_files(recipe.train.method):
        if not path.is_file():
            raise InputError(f"train.method.rewards: {path} does not exist. Check the path.")
    if load:
        load_rewards(recipe.train.method)


def memory_needed(recipe: Recipe) -> tuple[dict[str, Any] | None, list[str]]:
    """An estimate, with notes. It uses no network and runs none of a model's own code."""
    folder, has = Hub().config_at_hand(recipe.model), recipe.hardware.expected_hbm_gb
    if folder is None:
        return None, [f"Memory was not estimated: {recipe.model.name} has no config here. `doctor` fetches it."]
    from mindxtrain_assets.model.engine.estimate import estimate
    from mindxtrain_assets.model.engine.loading import load_config

    try:
        config = load_config(folder)
    except InputError:
        if recipe.model.trust_remote_code:
            return None, ["Memory was not estimated: the model needs its own code."]
        raise
    try:
        memory = estimate(recipe, config)
    except InputError:
        raise
    except (ValueError, AttributeError, StopIteration):
        return None, [f"Memory was not estimated: the layout of {config.model_type} models is not known."]
    is_over = bool(recipe.hardware.gpus) and memory["gb_per_gpu"] > has
    advice = "Lower data.seq_len or train.batch.per_device, or use lora, qlora or 8 GPUs."
    notes = [f"That is more than hardware.expected_hbm_gb, {has}. {advice}"] if is_over else []
    return memory | {"fits": not is_over}, notes


def check_trains_here(recipe: Recipe) -> None:
    train, machine = recipe.train, this_machine()
    if recipe.hardware.gpus == 8 and (len(machine.gpus) < 8 or device_for(recipe, machine) == "cpu"):
        raise InputError(
            f"hardware.gpus: the recipe asks for 8, and {len(machine.gpus)} are visible here. Run it with --cluster, "
            "or set hardware.gpus to 1 or 0."
        )
    if train.method.frozen_bits:
        require("bnb", train.method.kind)
    if train.optimizer.name in ("adamw_8bit", "lion"):
        require("bnb", train.optimizer.name)


def check_evaluates_here(recipe: Recipe) -> None:
    if recipe.eval.harness.tasks or recipe.mei.profile == "standard":
        vllm.is_used(recipe, "cpu")
