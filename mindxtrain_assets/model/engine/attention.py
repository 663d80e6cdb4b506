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


def keys_for_each_head(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """The GPU kernels that take a mask take no grouped keys, and PyTorch would then hold every score in memory."""
    repeats = q.shape[1] // k.shape[1]
    return k.repeat_interleave(repeats, dim=1), v.repeat_interleave(repeats, dim=1)


def masked_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **options: Any) -> Tensor:
    """Without a mask it is causal. Returns BTHE."""
    if q.device.type != "cpu":
        k, v = keys_for_each_head(q, k, v)
    is_grouped = q.shape[1] != k.shape[1]
    out_BHTE = scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None, enable_gqa=is_grouped, **options)
    return out_BHTE.transpose(1, 2)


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
        return torch.cat([masked_attention(*chain, **options) for chain in chains], dim=1)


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
        return masked_attention(q, k, v, self._masks[window], **options)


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
    # Weights that train in full are float32, and so is what their norms and the rotation make of q and k.
    q, k = q.to(v.dtype), k.to(v.dtype)
    return layout.attend(module.layer_idx, q, k, v, sliding_window, scale=scaling, dropout_p=dropout), None


AttentionInterface.register(IMPLEMENTATION, _attend)
