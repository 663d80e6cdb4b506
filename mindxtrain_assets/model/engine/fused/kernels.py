"""What lies between a layer's matmuls, forward and backward, in as few passes over memory as PyTorch allows."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu

from mindxtrain_assets.model.engine.batch import Batch
from mindxtrain_assets.model.engine.decoding.attention import CachedLayout
from mindxtrain_assets.model.engine.fused.arena import Allocate, fresh
from mindxtrain_assets.model.engine.fused.attention import Attention, Heads
from mindxtrain_assets.model.engine.fused.blocks import BlockAttention
from mindxtrain_assets.model.engine.matmul import Linear, Matmul, library_matmul


class Norm:
    def __init__(self, module: Any) -> None:
        self.gain: Tensor = module.weight.data
        self.epsilon: float = module.variance_epsilon


class Kernels:
    def __init__(self, matmul: Matmul = library_matmul) -> None:
        self.matmul = matmul

    def attention(self, batch: Batch, heads: Heads) -> Attention:
        return BlockAttention(batch, heads)

    def attend_cached(self, layout: CachedLayout, heads: Heads, qkv: Tensor, store: Tensor) -> Tensor:
        return layout.mix(heads.of(qkv)[:, : heads.queries], store, heads.window, heads.scale)

    def frozen(self, weight_OI: Tensor) -> Linear | None:
        """A faster form of weights that will not change, if there is one."""
        return None

    def norm(self, norm: Norm, x: Tensor, keep: Allocate = fresh) -> tuple[Tensor, Tensor, Tensor]:
        """The output; `x` at unit RMS, before the gain; and the factor that took it there."""
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
        factor = length.square_().div_(x.shape[-1]).add_(norm.epsilon).rsqrt_().to(x.dtype)
        unit = torch.mul(x, factor, out=keep(x, *x.shape))
        return unit * norm.gain, unit, factor

    def norm_backward(self, norm: Norm, dy: Tensor, unit: Tensor, factor: Tensor, onto: Tensor | None) -> Tensor:
        """May overwrite `dy`. The result is added to `onto` in place if given."""
        dy *= norm.gain
        dy.addcmul_(unit, torch.linalg.vecdot(dy, unit).unsqueeze(-1), value=-1 / unit.shape[-1])
        return dy.mul_(factor) if onto is None else onto.addcmul_(dy, factor)

    def rotate_(self, qkv: Tensor, heads: Heads, cos_T1E: Tensor, sin_T1E: Tensor, direction: int) -> None:
        """The angles cover half a head. Direction -1 undoes the rotation, and is its backward pass."""
        first, second = heads.of(qkv)[:, : -heads.keys].chunk(2, dim=-1)
        carried = first * sin_T1E
        first.mul_(cos_T1E).addcmul_(second, sin_T1E, value=-direction)
        second.mul_(cos_T1E).add_(carried, alpha=direction)

    def swiglu(self, gate_up: Tensor) -> Tensor:
        gate, up = gate_up.chunk(2, dim=-1)
        return silu(gate).mul_(up)

    def swiglu_backward_(self, gate_up: Tensor, dy: Tensor) -> Tensor:
        """Turns `gate_up` into its gradient, and returns the forward output, which was not kept."""
        gate, up = gate_up.chunk(2, dim=-1)
        y = silu(gate)
        torch.ops.aten.silu_backward.grad_input(dy, gate, grad_input=gate).mul_(up)
        dy *= y
        y *= up
        up.copy_(dy)
        return y
