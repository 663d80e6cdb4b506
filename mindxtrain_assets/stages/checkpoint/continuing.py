"""Goes on from a parent's adapter, whatever its shape. The model starts out computing exactly what the parent does."""

from pathlib import Path
from typing import Any

import torch
from peft import get_peft_model_state_dict, load_peft_weights, set_peft_model_state_dict

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.recipe.methods import Adapter

CONFIG = "adapter_config.json"


def widened(adapter: Adapter, parent: Path) -> Adapter:
    """The recipe's adapter, at its own scale, with the rank and layers that it needs to hold the parent's."""
    theirs = read_json(parent / CONFIG)
    rank, targets = max(adapter.r, theirs["r"]), dict.fromkeys([*adapter.target_modules, *theirs["target_modules"]])
    alpha = adapter.alpha if rank == adapter.r else adapter.alpha * rank / adapter.r
    return adapter.model_copy(update={"r": rank, "alpha": alpha, "target_modules": tuple(targets)})


def load_into(model: Any, adapter: Adapter, parent: Path) -> None:
    """The parent's factors take the first ranks. The others keep their fresh values, whose product is zero."""
    theirs, state = read_json(parent / CONFIG), get_peft_model_state_dict(model, save_embedding_layers=False)
    rank, scale = theirs["r"], theirs["lora_alpha"] / theirs["r"] / (adapter.alpha / adapter.r)
    with torch.no_grad():
        for name, factor in load_peft_weights(str(parent), device="cpu").items():
            if name.removesuffix(".weight").endswith("_A"):
                state[name][:rank] = factor
            else:
                state[name][:, :rank] = factor * scale
    set_peft_model_state_dict(model, state)
