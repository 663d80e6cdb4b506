"""Makes a model trainable: through a PEFT LoRA adapter, or in every weight."""

from typing import Any

import torch
from peft import LoraConfig, get_peft_model

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.text import suggest
from mindxtrain_assets.model.engine.loading import cast_weights
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.recipe.methods import Adapter


def _check_targets(model: Any, targets: tuple[str, ...]) -> None:
    """PEFT passes over a target that matches nothing, as long as another one matches."""
    layers = {name: module for name, module in model.named_modules() if getattr(module, "weight", None) is not None}
    head = model.get_output_embeddings()
    known = sorted({n.rpartition(".")[2] for n, m in layers.items() if m.weight.dim() == 2 and m is not head})
    for target in targets:
        matched = [layer for name, layer in layers.items() if f".{name}".endswith(f".{target}")]
        if not matched or head in matched:
            raise InputError(
                f"train.method.target_modules: {target} cannot be adapted in this model."
                f"{suggest(target, known)} Choose from {', '.join(known)}."
            )


def add_adapter(model: Any, method: Adapter, execution: Execution) -> Any:
    _check_targets(model, method.target_modules)
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=method.r,
        lora_alpha=method.alpha,
        lora_dropout=method.dropout,
        target_modules=list(method.target_modules),
    )
    if execution.gradient_checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    try:
        return get_peft_model(model, config)
    except ValueError as error:
        raise InputError(f"train.method.target_modules: {first_line(error)}") from None


def compute_in(model: Any, execution: Execution) -> None:
    """The forward pass runs in the plan's dtype, whatever the weights are held in."""
    if execution.dtype != "float32":
        for module in (model, model.base_model):
            cast = torch.autocast(execution.device.partition(":")[0], getattr(torch, execution.dtype))
            module.forward = cast(module.forward)


def make_trainable(model: Any, adapter: Adapter | None, execution: Execution) -> Any:
    """Adds the adapter, or else unfreezes every weight, in float32 so that a small update is not rounded away."""
    if adapter:
        return add_adapter(model, adapter, execution)
    if execution.gradient_checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    if execution.sharding == "none":  # Sharding widens one layer at a time, as the whole may not fit.
        cast_weights(model, torch.float32)
    compute_in(model, execution)
    return model.requires_grad_()
