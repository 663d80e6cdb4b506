"""The loss that keeps a mixture of experts from sending every token to the same few.

It is taken row by row and weighted by the row's answer tokens, so it does not depend on how a step is packed or shared.
"""

from typing import Any

import torch
from torch import Tensor
from transformers.models.qwen3_moe.modeling_qwen3_moe import load_balancing_loss_func

from mindxtrain_assets.model.encoding.tree import Tree


def balancing_weight(model: Any) -> float:
    """0 for a model that has no routers, or does not train them so."""
    config = model.config.get_text_config()
    return float(getattr(config, "router_aux_loss_coef", 0) or 0) if hasattr(config, "output_router_logits") else 0.0


def balancing_loss(model: Any, tree: Tree, router_logits: tuple[Tensor, ...]) -> Tensor:
    """Summed over a tree's rows. Qwen3-MoE is the one mixture that runs on trees."""
    losses: list[Any] = [
        sequence.answer_length
        * load_balancing_loss_func(
            tuple(layer[list(path)] for layer in router_logits), model.num_experts, model.num_experts_per_tok
        )
        for sequence, path in zip(tree.sequences, tree.paths, strict=True)
    ]
    return balancing_weight(model) * torch.stack(losses).sum()
