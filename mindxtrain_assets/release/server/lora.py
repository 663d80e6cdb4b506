"""Merges a plain LoRA adapter without PEFT, whose imports and checks would be a third of a server's start."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.model.engine.architectures import FUSED_MODULES
from mindxtrain_assets.model.engine.loading import load_model, load_trained
from mindxtrain_assets.model.engine.plan import Execution

_WEIGHTS, _DOWN, _UP = "adapter_model.safetensors", ".lora_A.weight", ".lora_B.weight"
# A setting that is not listed must be off, so that a variant which PEFT adds later goes through PEFT.
_PLAIN = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "bias": "none", "init_lora_weights": True}
_ANY_VALUE = {
    "r", "lora_alpha", "lora_dropout", "target_modules", "base_model_name_or_path", "revision", "inference_mode",
    "peft_version", "megatron_core", "qalora_group_size",
}  # fmt: skip


def _scale(checkpoint: Path) -> float | None:
    """None unless the update of each layer is that multiple of the product of its two factors."""
    if not ((checkpoint / _WEIGHTS).is_file() and (checkpoint / "adapter_config.json").is_file()):
        return None
    config = read_json(checkpoint / "adapter_config.json")
    if {key: value for key, value in config.items() if value and key not in _ANY_VALUE} != _PLAIN:
        return None
    return config["lora_alpha"] / config["r"] if config.get("r") and config.get("lora_alpha") else None


@torch.no_grad()
def _merge(model: Any, factors: dict[str, torch.Tensor], scale: float) -> bool:
    """Changes nothing, and says so, unless the factors are pairs that fit the model's projections."""
    updates = []
    for name, layer in model.named_modules():
        down, up = (factors.get(f"base_model.model.{name}{end}") for end in (_DOWN, _UP))
        if down is not None and up is not None and name.endswith(FUSED_MODULES) and type(layer) is torch.nn.Linear:
            updates += [(layer.weight, up, down)] if (len(up), down.shape[1]) == layer.weight.shape else []
    if not updates or 2 * len(updates) != len(factors):
        return False
    for weight, up, down in updates:
        weight.copy_(
            torch.addmm(weight.float(), up.to(weight.device).float(), down.to(weight.device).float(), alpha=scale)
        )
    return True


def load_merged(base: Path, checkpoint: Path, execution: Execution, trusted: bool = False) -> Any:
    """The model that `load_trained` gives."""
    if scale := _scale(checkpoint):
        if _merge(model := load_model(base, execution, trusted), load_file(checkpoint / _WEIGHTS), scale):
            return model
        del model
    return load_trained(base, checkpoint, execution, trusted)
