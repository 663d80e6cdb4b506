"""Tree attention on a GPU: all chains in one call to PyTorch's precompiled variable-length flash kernel."""

from inspect import signature
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from mindxtrain_assets.model.encoding.tree import Sequence, build_tree
from mindxtrain_assets.model.engine.attention import Segments, keys_for_each_head
from mindxtrain_assets.model.engine.batch import Batch, to_batch


class Varlen(Segments):
    """A chain's queries are the last of its keys, which is where the kernel anchors its causal mask and window."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.query_starts, self.key_starts = (
            torch.tensor([0, *accumulate(lengths)], dtype=torch.int32, device=self.keys_S.device)
            for lengths in (self.query_lengths, self.key_lengths)
        )

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor, window: int | None, **options: Any) -> Tensor:
        from torch.nn.attention.varlen import varlen_attn

        if options["dropout_p"]:  # The kernel has none.
            return super().attend(layer, q, k, v, window, **options)
        takes_groups = "enable_gqa" in signature(varlen_attn).parameters  # PyTorch 2.11's does not.
        if not takes_groups:
            k, v = keys_for_each_head(q, k, v)
        grouped: dict[str, Any] = {"enable_gqa": True} if takes_groups else {}
        out_THE = varlen_attn(
            q[0].transpose(0, 1),
            k[0].transpose(0, 1).index_select(0, self.keys_S),
            v[0].transpose(0, 1).index_select(0, self.keys_S),
            self.query_starts,
            self.key_starts,
            max(self.query_lengths),
            max(self.key_lengths),
            scale=options["scale"],
            window_size=(window - 1 if window else -1, 0),
            **grouped,
        )
        assert isinstance(out_THE, Tensor)
        return out_THE[None]


def why_varlen_fails(device: str, head_size: int) -> str | None:
    """Builds of the kernel differ in what they support, so it must first agree with plain attention here."""
    stem = tuple(range(40))
    batch = to_batch(build_tree(Sequence(str(n), (*stem, *[50 + n] * 9), 40) for n in range(3)), torch.device(device))
    generator = torch.Generator().manual_seed(0)
    shapes = [(1, heads, len(batch.tokens_T), head_size) for heads in (4, 2, 2)]
    q, k, v = (torch.randn(shape, generator=generator).to(device, torch.bfloat16).requires_grad_() for shape in shapes)
    for window in (None, 16):
        try:
            outputs = [kind(batch).attend(0, q, k, v, window, scale=0.1, dropout_p=0.0) for kind in (Varlen, Segments)]
            found, expected = ([out, *torch.autograd.grad(out.square().sum(), (q, k, v))] for out in outputs)
        except (RuntimeError, TypeError, ImportError) as error:
            return str(error).partition("\n")[0]
        if not all((a - b).float().norm() <= 0.05 * b.float().norm() for a, b in zip(found, expected, strict=True)):
            return "its results differ from plain attention"
    return None
