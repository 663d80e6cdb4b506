"""The large matmuls of the fused layers and the head go through here, so that a plan can choose their kernel."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Matmul(Protocol):
    def __call__(self, left: Tensor, right: Tensor, out: Tensor | None = None, add: bool = False) -> Tensor: ...


def library_matmul(left: Tensor, right: Tensor, out: Tensor | None = None, add: bool = False) -> Tensor:
    """`left @ right`, written to `out` or added to it."""
    return out.addmm_(left, right) if add and out is not None else torch.mm(left, right, out=out)


class Linear(Protocol):
    """A matmul with one weight matrix."""

    def __call__(self, left: Tensor, out: Tensor | None = None, add: bool = False) -> Tensor: ...


@dataclass(frozen=True)
class Weights:
    """A linear layer's two matmuls: from its input to its output, and from the output's gradient to the input's."""

    forward: Linear
    backward: Linear
    outputs: int


def weights_by(matmul: Matmul, weight_OI: Tensor) -> Weights:
    def times(right: Tensor) -> Linear:
        return lambda left, out=None, add=False: matmul(left, right, out, add)

    return Weights(times(weight_OI.T), times(weight_OI), len(weight_OI))
