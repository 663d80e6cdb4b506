"""Attention over a prefix tree, plugged into Transformers. A token sees its ancestors and nothing else."""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from mindxtrain_assets.model.engine.batch import Batch

IMPLEMENTATION = "mindxtrain_tree"


class Layout(Protocol):
    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor, window: int | None, **options: Any) -> Tensor:
        """Takes q_BHTE, k_BGTE and v_BGTE, and returns BTHE."""


def visible(query_depths: Tensor, key_depths: Tensor, window: int | None) -> Tensor:
    distance = query_depths[:, None] - key_depths[None, :]
    return (distance >= 0) if window is None else (distance >= 0) & (distance < window)


class Segments:
    """One attention call for each chain, over the keys of its own sequence. Cost follows the rows' lengths."""

    def __init__(self, batch: Batch) -> None:
        tree = batch.tree
        chains = [(path, shared) for path, shared in zip(tree.paths, tree.shared, strict=True) if path[shared:]]
        self.query_lengths = [len(path) - shared for path, shared in chains]
        self.key_lengths = [len(path) for path, _ in chains]
        self.keys_S = torch.tensor([at for path, _ in chains for at in path], device=batch.tokens_T.device)
        self._masks: dict[int | None, list[Tensor | None]] = {}

    def masks(self, window: int | None, like: Tensor) -> list[Tensor | None]:
        """Additive, and None where the kernel's own causal mask is the right one."""
        if window not in self._masks:
            masks = self._masks.setdefault(window, [])
            for queries, keys in zip(self.query_lengths, self.key_lengths, strict=True):
                if queries == keys and keys <= (window or keys):
                    masks.append(None)
                else:
                    depths = torch.arange(keys, device=like.device)
                    hidden = ~visible(depths[-queries:], depths, window)
                    masks.append(like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf))
        return self._masks[window]

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor, window: int | None, **options: Any) -> Tensor:
        chains = zip(
            q.split(self.query_lengths, dim=2),
            k.index_select(2, self.keys_S).split(self.key_lengths, dim=2),
            v.index_select(2, self.keys_S).split(self.key_lengths, dim=2),
            self.masks(window, q),
            strict=True,
        )
        parts = [
            scaled_dot_product_attention(query, key, value, mask, is_causal=mask is None, enable_gqa=True, **options)
            for query, key, value, mask in chains
        ]
        return torch.cat([part.transpose(1, 2) for part in parts], dim=1)


class Dense:
    """One call under a T by T mask. Cost grows with the square of the pack, but short rows need no loop."""

    def __init__(self, batch: Batch) -> None:
        self.depth_T = batch.depth_T
        self.related_TT = torch.zeros(len(batch.depth_T), len(batch.depth_T), dtype=torch.bool)
        for path, shared in zip(batch.tree.paths, batch.tree.shared, strict=True):
            if path[shared:]:
                self.related_TT[path[shared] : path[-1] + 1, path] = True
        self._masks: dict[int | None, Tensor] = {}

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor, window: int | None, **options: Any) -> Tensor:
        if window not in self._masks:
            seen = self.related_TT.to(q.device) & visible(self.depth_T, self.depth_T, window)
            self._masks[window] = q.new_zeros(seen.shape).masked_fill_(~seen, -torch.inf)
        return scaled_dot_product_attention(q, k, v, self._masks[window], enable_gqa=True, **options).transpose(1, 2)


def _attend(
    module: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: None,
    *,
    layout: Layout,
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    return layout.attend(module.layer_idx, q, k, v, sliding_window, scale=scaling, dropout_p=dropout), None


AttentionInterface.register(IMPLEMENTATION, _attend)
