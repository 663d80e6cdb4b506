"""Memory for the activations that a pack keeps, used again by the next pack.

Packs differ in length, so activations from the allocator would leave holes that the next pack's do not fit.
"""

import math
from typing import Protocol

import torch
from torch import Tensor

_ALIGNMENT = 64


class Allocate(Protocol):
    def __call__(self, like: Tensor, *shape: int) -> Tensor: ...


def fresh(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape)


class Arena:
    """Hands out one block from its start. Pages that no pack has reached take no memory."""

    def __init__(self) -> None:
        self.block = torch.empty(0, dtype=torch.uint8)
        self.used = 0

    def reset(self, size: int) -> None:
        """Takes back all that it gave, and makes room for `size` bytes."""
        if size > len(self.block):
            self.block = torch.empty(size, dtype=torch.uint8)
        self.used = 0

    def __call__(self, like: Tensor, *shape: int) -> Tensor:
        start, size = self.used, math.prod(shape) * like.element_size()
        self.used += -(-size // _ALIGNMENT) * _ALIGNMENT
        if self.used > len(self.block):
            return fresh(like, *shape)
        return self.block[start : start + size].view(like.dtype).view(shape)
