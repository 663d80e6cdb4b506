"""Tree attention on PyTorch's CPU flash kernel, a block of queries at a time over the keys that they may see."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from mindxtrain_assets.model.engine.batch import Batch
from mindxtrain_assets.model.engine.fused.arena import Allocate
from mindxtrain_assets.model.engine.fused.attention import Heads

# A smaller block skips more of the causal triangle, and a larger one makes better matmuls.
BLOCK = 128
_forward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
_backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward


@dataclass(frozen=True)
class _Block:
    queries: slice
    keys: slice | Tensor
    """A slice where they lie side by side, so that they need no copy."""
    mask: Tensor


def _pieces(batch: Batch) -> Iterator[tuple[list[int], int]]:
    """Each chain in equal pieces of at most a block: the path to a piece's end, and its number of queries."""
    for path, shared in zip(batch.tree.paths, batch.tree.shared, strict=True):
        length = len(path) - shared
        count = -(-length // BLOCK)
        for piece in range(count):
            start, end = length * piece // count, length * (piece + 1) // count
            yield path[: shared + end], end - start


def _groups(batch: Batch) -> list[list[tuple[list[int], int]]]:
    """Short pieces share a block when most of the later one's keys are the earlier one's too."""
    groups: list[list[tuple[list[int], int]]] = []
    for path, queries in _pieces(batch):
        ancestors = len(path) - queries
        if groups and 2 * ancestors >= len(groups[-1][-1][0]) and queries + sum(n for _, n in groups[-1]) <= BLOCK:
            groups[-1].append((path, queries))
        else:
            groups.append([(path, queries)])
    return groups


def _block(group: list[tuple[list[int], int]], depth_T: Tensor, window: int | None) -> _Block:
    paths = [torch.tensor(path[-(queries + window - 1) :] if window else path) for path, queries in group]
    keys_S = torch.cat(paths).unique()
    related = torch.cat([torch.isin(keys_S, path).expand(n, -1) for path, (_, n) in zip(paths, group, strict=True)])
    first, end = int(keys_S[0]), int(keys_S[-1]) + 1
    queries = slice(end - len(related), end)
    distance = depth_T[queries, None] - depth_T[keys_S]
    seen = related & (distance >= 0) & (distance < (window or len(depth_T)))
    mask = torch.zeros(seen.shape).masked_fill_(~seen, -torch.inf)
    return _Block(queries, slice(first, end) if end - first == len(keys_S) else keys_S, mask)


def _heads_first(x_THE: Tensor) -> Tensor:
    return x_THE.transpose(0, 1)[None]


def _take(x: Tensor, keys: slice | Tensor) -> Tensor:
    return x[keys] if isinstance(keys, slice) else x.index_select(0, keys)


class BlockAttention:
    def __init__(self, batch: Batch, heads: Heads) -> None:
        self.heads = heads
        self.blocks = [_block(group, batch.depth_T, heads.window) for group in _groups(batch)]

    def _split(self, qkv: Tensor) -> tuple[Tensor, ...]:
        return self.heads.of(qkv).tensor_split([self.heads.queries], dim=1)

    def forward(self, qkv: Tensor, keep: Allocate) -> tuple[Tensor, list[Tensor]]:
        q_THE, kv = self._split(qkv)
        out_THE, log_sums = keep(qkv, *q_THE.shape), []
        for block in self.blocks:
            q, (k, v) = _heads_first(q_THE[block.queries]), _heads_first(_take(kv, block.keys)).chunk(2, dim=1)
            out, log_sum = _forward(q, k, v, attn_mask=block.mask, scale=self.heads.scale)
            out_THE[block.queries] = out[0].transpose(0, 1)
            log_sums.append(log_sum)
        return out_THE, log_sums

    def backward_(self, qkv: Tensor, out_THE: Tensor, dout_THE: Tensor, log_sums: list[Tensor]) -> None:
        q_THE, kv = self._split(qkv)
        dkv = torch.zeros(kv.shape)
        for block, log_sum in zip(self.blocks, log_sums, strict=True):
            dout, q, out = (_heads_first(x[block.queries]) for x in (dout_THE, q_THE, out_THE))
            k, v = _heads_first(_take(kv, block.keys)).chunk(2, dim=1)
            dq, dk, dv = _backward(
                dout, q, k, v, out, log_sum, 0.0, False, attn_mask=block.mask, scale=self.heads.scale
            )
            q.copy_(dq)
            both = torch.cat([dk[0].transpose(0, 1), dv[0].transpose(0, 1)], dim=1).float()
            if isinstance(block.keys, slice):
                dkv[block.keys] += both
            else:
                dkv.index_add_(0, block.keys, both)
        kv.copy_(dkv)
