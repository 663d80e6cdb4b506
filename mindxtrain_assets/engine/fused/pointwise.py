"""RMS norm, rotary positions and SwiGLU, forward and backward, in as few passes over memory as PyTorch allows."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu


class Norm:
    def __init__(self, module: Any) -> None:
        self.gain: Tensor = module.weight.data
        self.epsilon: float = module.variance_epsilon

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`x` at unit RMS before the gain, and the factor that took it there."""
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
        factor = length.square_().div_(x.shape[-1]).add_(self.epsilon).rsqrt_().to(x.dtype)
        return x * factor, factor

    def backward(self, dy: Tensor, unit: Tensor, factor: Tensor, onto: Tensor | None = None) -> Tensor:
        """Overwrites `dy`. The result is added to `onto` in place if given."""
        dy *= self.gain
        dy.addcmul_(unit, torch.linalg.vecdot(dy, unit).unsqueeze(-1), value=-1 / unit.shape[-1])
        return dy.mul_(factor) if onto is None else onto.addcmul_(dy, factor)


def rotate_(x_THE: Tensor, cos_T1E: Tensor, sin_T1E: Tensor, direction: int) -> None:
    """In place. The angles cover half a head. Direction -1 undoes the rotation, and is its backward pass."""
    first, second = x_THE.chunk(2, dim=-1)
    carried = first * sin_T1E
    first.mul_(cos_T1E).addcmul_(second, sin_T1E, value=-direction)
    second.mul_(cos_T1E).add_(carried, alpha=direction)


def swiglu(gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, dim=-1)
    return silu(gate).mul_(up)


def swiglu_backward_(gate_up: Tensor, dy: Tensor) -> Tensor:
    """Turns `gate_up` into its gradient, and returns the forward output, which was not kept."""
    gate, up = gate_up.chunk(2, dim=-1)
    y = silu(gate)
    torch.ops.aten.silu_backward.grad_input(dy, gate, grad_input=gate).mul_(up)
    dy *= y
    y *= up
    up.copy_(dy)
    return y
