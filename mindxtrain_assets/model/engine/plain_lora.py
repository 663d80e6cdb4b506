"""Merges a plain LoRA adapter without PEFT, whose imports and checks take seconds in each process."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.model.engine.architectures import FUSED_MODULES

_WEIGHTS, _DOWN, _UP = "adapter_model.safetensors", ".lora_A.weight", ".lora_B.weight"
# A setting that is not listed must be off, so that a variant which PEFT adds later goes through PEFT.
_PLAIN = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "bias": "none", "init_lora_weights": True}
_ANY_VALUE = {
    "r", "lora_alpha", "lora_dropout", "target_modules", "base_model_name_or_path", "revision", "inference_mode",
    "peft_version", "megatron_core", "qalora_group_size",
}  # fmt: skip


@dataclass(frozen=True)
class PlainLora:
    """The update of each layer is `scale` times the product of its two factors."""

    factors: dict[str, torch.Tensor]
    scale: float

    @torch.no_grad()
    def merge_into(self, model: Any) -> bool:
        """Changes nothing, and says so, unless the factors are pairs that fit the model's projections."""
        updates = []
        for name, layer in model.named_modules():
            down, up = (self.factors.get(f"base_model.model.{name}{end}") for end in (_DOWN, _UP))
            if down is not None and up is not None and name.endswith(FUSED_MODULES) and type(layer) is torch.nn.Linear:
                fits = up.shape[1:] == down.shape[:1] and (len(up), *down.shape[1:]) == layer.weight.shape
                updates += [(layer.weight, up, down)] if fits else []
        if not updates or 2 * len(updates) != len(self.factors):
            return False
        for weight, up, down in updates:
            weight.copy_(weight.float() + up.to(weight.device).float() @ down.to(weight.device).float() * self.scale)
        return True


def read_plain(checkpoint: Path) -> PlainLora | None:
    """None for any other kind of adapter."""
    config = dict(read_json(checkpoint / "adapter_config.json"))
    is_plain = {key: value for key, value in config.items() if value and key not in _ANY_VALUE} == _PLAIN
    if not (is_plain and config.get("r") and config.get("lora_alpha") and (checkpoint / _WEIGHTS).is_file()):
        return None
    factors = load_file(checkpoint / _WEIGHTS)
    has_that_rank = all(len(factor) == config["r"] for name, factor in factors.items() if name.endswith(_DOWN))
    return PlainLora(factors, config["lora_alpha"] / config["r"]) if has_that_rank else None
