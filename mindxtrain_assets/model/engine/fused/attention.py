"""What the fused layers ask of attention. Queries, keys and values lie side by side in `qkv`, a row a token."""

from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from mindxtrain_assets.model.engine.fused.arena import Allocate


@dataclass(frozen=True)
class Heads:
    queries: int
    keys: int
    size: int
    scale: float
    window: int | None

    def of(self, qkv: Tensor) -> Tensor:
        """A view with one row for each head: the queries', then the keys', then the values'."""
        return qkv.view(len(qkv), -1, self.size)


class Attention(Protocol):
    def forward(self, qkv: Tensor, keep: Allocate) -> tuple[Tensor, Any]:
        """The output as THE, and what the backward pass needs beside it."""

    def backward_(self, qkv: Tensor, out_THE: Tensor, dout_THE: Tensor, log_sums: Any) -> None:
        """Turns `qkv` into its gradient."""
