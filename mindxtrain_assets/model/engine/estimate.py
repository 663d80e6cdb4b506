"""How much memory training would take on each GPU, reckoned from the model's config. docs/methods.md has the terms."""

from typing import Any

import torch
from torch import nn

from mindxtrain_assets.model.engine.adapter import add_adapter
from mindxtrain_assets.model.engine.architectures import traits_of
from mindxtrain_assets.model.engine.loading import model_class
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.recipe.schema import Recipe

_OPTIMIZER_BYTES = {"adamw_torch_fused": 8, "adamw_torch": 8, "adamw_8bit": 2, "lion": 4, "adafactor": 0}


def _count(module: Any, trained: bool) -> int:
    return sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad == trained)


def _activations(recipe: Recipe, config: Any, width: int) -> dict[str, float]:
    """The bytes of activations, logits and key cache, for the longest rows that the recipe admits."""
    text, method = config.get_text_config(), recipe.train.method
    tokens, hidden, depth = recipe.data.seq_len, text.hidden_size, text.num_hidden_layers
    if not method.imitates:
        tokens *= recipe.train.batch.per_device * (2 if method.takes == "pair" else 1)
    routed = getattr(text, "num_experts_per_tok", 0) * getattr(text, "moe_intermediate_size", 0)
    layer = 12 * hidden + 4 * (routed or getattr(text, "intermediate_size", None) or 4 * hidden)
    kept = layer + depth * hidden if recipe.train.gradient_checkpointing else depth * layer
    is_isolated = traits_of(config).unsafe_for_trees or not recipe.data.packing
    has_all_logits = method.makes_all_logits or (is_isolated and method.imitates)
    terms = {"activations": tokens * kept * width, "logits": 12 * tokens * text.vocab_size if has_all_logits else 0}
    if method.sampled_tokens:
        keys = (
            hidden * (getattr(text, "num_key_value_heads", None) or text.num_attention_heads) / text.num_attention_heads
        )
        terms["key cache"] = recipe.train.batch.rows_per_step * recipe.data.seq_len * 2 * depth * keys * width
    return terms


def estimate(recipe: Recipe, config: Any) -> dict[str, Any]:
    """The memory of one GPU, term by term. It also refuses `target_modules` that the model lacks."""
    train, method, adapter = recipe.train, recipe.train.method, recipe.train.method.trained_adapter
    with torch.device("meta"):
        model = model_class(config).from_config(config)
        layers = next(module for module in model.get_decoder().children() if isinstance(module, nn.ModuleList))
        parameters, in_layers = _count(model, True), _count(layers, True)
        if adapter:
            add_adapter(model, adapter, Execution())
    width = 4 if "float32" in (train.precision, recipe.model.torch_dtype) else 2
    ranks = recipe.processes if train.fsdp.enabled else 1

    def own(count: float, of_layers: float) -> float:
        return count - of_layers + of_layers / ranks

    trained, whole = own(_count(model, True), _count(layers, True)), own(parameters, in_layers) * width
    if method.frozen_bits:
        whole = (parameters - in_layers) * width + in_layers * method.frozen_bits / 8
    stays_gathered = method.sampled_tokens or not train.fsdp.auto_wrap
    terms = {
        "frozen weights": whole if adapter else 0,
        "trained weights and gradients": 8 * trained,
        "optimizer": _OPTIMIZER_BYTES[train.optimizer.name] * trained,
        "reference model": whole if method.has_reference else 0,
        "gathered layers": width * in_layers * (1 if stays_gathered else 3 / len(layers)) if ranks > 1 else 0,
    } | _activations(recipe, config, width)
    shown = {name: round(size / 1e9, 2) for name, size in terms.items() if size}
    counts = {"parameters": parameters, "layer_parameters": in_layers, "trained_parameters": _count(model, True)}
    return counts | {"gb_per_gpu": round(sum(terms.values()) / 1e9, 1), "terms": shown}
