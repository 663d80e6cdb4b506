"""PyTorch's variable-length attention runs on GPUs only. This follows its arguments and FlashAttention's masks."""

from itertools import pairwise

import torch


def varlen_attn(q, k, v, cu_q, cu_k, max_q, max_k, *, scale, window_size, enable_gqa, from_the_start=False):
    assert cu_q.dtype == cu_k.dtype == torch.int32 and enable_gqa
    assert (cu_q[-1], cu_k[-1], cu_q.diff().max(), cu_k.diff().max()) == (len(q), len(k), max_q, max_k)
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], dim=1) for x in (k, v))
    left, right = window_size
    outputs = []
    for (q0, q1), (k0, k1) in zip(pairwise(cu_q.tolist()), pairwise(cu_k.tolist()), strict=True):
        offset = 0 if from_the_start else (k1 - k0) - (q1 - q0)
        behind = torch.arange(q1 - q0)[:, None] + offset - torch.arange(k1 - k0)
        seen = (behind >= -right) & ((behind <= left) | (left < 0))
        scores = torch.einsum("qhe,khe->hqk", q[q0:q1], k[k0:k1]).mul(scale).masked_fill(~seen, -torch.inf)
        outputs.append(torch.einsum("hqk,khe->qhe", scores.softmax(-1), v[k0:k1]))
    return torch.cat(outputs)
