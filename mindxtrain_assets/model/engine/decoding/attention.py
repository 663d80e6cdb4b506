"""Attention of new tokens over the prefix cache, in plain PyTorch. Q counts the queries of a run."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mindxtrain_assets.model.engine.attention import masked_attention
from mindxtrain_assets.model.engine.decoding.prefix_cache import Extension, PrefixCache

# Runs of up to this many tokens are padded into one call. A longer one is part of a prompt, and has its own.
SHORT_RUN = 16


@dataclass(frozen=True)
class _Group:
    """Short rows repeat their last query and key."""

    queries_BQ: Tensor
    keys_BS: Tensor
    distance_B1QS: Tensor


class CachedLayout:
    """One forward pass over an extension of the cache."""

    def __init__(self, cache: PrefixCache, extension: Extension, device: torch.device) -> None:
        self.cache, self.runs = cache, extension.runs
        rows = [extension.tokens, extension.depths, extension.slots]
        self.tokens_T, self.depth_T, self.slots_T = torch.tensor(rows, device=device)

    @cached_property
    def flat(self) -> tuple[Tensor, Tensor, Tensor]:
        """Where each run's queries start, where its keys start, and all the keys' slots."""
        counts = [[count for count, _ in self.runs], [len(slots) for _, slots in self.runs]]
        queries, keys = torch.tensor([[0, *accumulate(each)] for each in counts])
        return queries, keys, torch.from_numpy(np.concatenate([slots for _, slots in self.runs]).astype(np.int64))

    @cached_property
    def _groups(self) -> list[_Group]:
        query_starts, key_starts, slots = (part.to(self.slots_T.device) for part in self.flat)

        def padded(starts: Tensor, runs_B: Tensor) -> Tensor:
            first, end = starts[runs_B, None], starts[runs_B + 1, None]
            return torch.minimum(first + torch.arange(int((end - first).max()), device=end.device), end - 1)

        short = [run for run, (count, _) in enumerate(self.runs) if count <= SHORT_RUN]
        long = [[run] for run, (count, _) in enumerate(self.runs) if count > SHORT_RUN]
        groups = []
        for runs_B in map(slots.new_tensor, filter(None, [short, *long])):
            queries_BQ, keys_BS = padded(query_starts, runs_B), slots[padded(key_starts, runs_B)]
            distance = self.depth_T[queries_BQ][:, None, :, None] - torch.arange(keys_BS.shape[1], device=slots.device)
            groups.append(_Group(queries_BQ, keys_BS, distance))
        return groups

    def remember(self, layer: int, kv: Tensor) -> Tensor:
        """Takes a row for each token with its key heads and then its value heads. Returns the layer's whole store."""
        return self.cache.store(layer, kv).index_copy_(0, self.slots_T, kv)

    def mix(self, q_THE: Tensor, store: Tensor, window: int | None, scale: float) -> Tensor:
        out_THE = q_THE.new_empty(q_THE.shape)
        for group in self._groups:
            k, v = store[group.keys_BS].transpose(1, 2).chunk(2, dim=1)
            seen = (group.distance_B1QS >= 0) & (group.distance_B1QS < (window or self.cache.capacity))
            q = q_THE[group.queries_BQ].transpose(1, 2)
            out_THE[group.queries_BQ] = masked_attention(q, k, v, seen, scale=scale)
        return out_THE

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor, window: int | None, **options: Any) -> Tensor:
        """For the layers of Transformers."""
        store = self.remember(layer, torch.cat([k[0], v[0]]).transpose(0, 1))
        return self.mix(q[0].transpose(0, 1), store, window, options["scale"])[None]
