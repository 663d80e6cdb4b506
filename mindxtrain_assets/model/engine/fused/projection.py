"""Linear layers that read the same input, and their LoRA adapters, as one matmul each way.

Shape suffixes: I input width, O output width, R the adapters' ranks side by side.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from mindxtrain_assets.model.engine.fused.arena import Allocate
from mindxtrain_assets.model.engine.matmul import Matmul, weights_by


@dataclass(frozen=True)
class _Adapter:
    down: Tensor
    up: Tensor
    scale: float
    outputs: slice
    ranks: slice


def _spans(widths: list[int]) -> list[slice]:
    return [slice(start, end) for start, end in pairwise([0, *accumulate(widths)])]


def _joined(parameters: list[Tensor]) -> Tensor:
    """One tensor, of which the parameters become views, so that nothing is held twice."""
    if len(parameters) == 1:
        return parameters[0].data
    first, spans = parameters[0].data, _spans([len(parameter) for parameter in parameters])
    shape = (spans[-1].stop, *first.shape[1:])
    if first.untyped_storage().nbytes() == math.prod(shape) * first.element_size():
        earlier = first.as_strided(shape, first.stride(), 0)
        if all(p.data_ptr() == earlier[span].data_ptr() for p, span in zip(parameters, spans, strict=True)):
            return earlier
    joined = torch.cat([parameter.data for parameter in parameters])
    for parameter, span in zip(parameters, spans, strict=True):
        parameter.data = joined[span]
    return joined


def _accumulate(parameter: Tensor, left: Tensor, right: Tensor, scale: float = 1.0) -> None:
    if parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    parameter.grad.add_(left @ right, alpha=scale)


class Projection:
    def __init__(self, matmul: Matmul, *layers: Any) -> None:
        self.matmul = matmul
        bases = [getattr(layer, "base_layer", layer) for layer in layers]
        self.weight_OI = _joined([base.weight for base in bases])
        self.weights = weights_by(matmul, self.weight_OI)
        self.bias_O = None if bases[0].bias is None else _joined([base.bias for base in bases])
        adapted = [
            (
                layer.lora_A["default"].weight,
                layer.lora_B["default"].weight,
                layer.scaling["default"],
                outputs,
            )
            for layer, outputs in zip(layers, _spans([base.out_features for base in bases]), strict=True)
            if hasattr(layer, "lora_A")
        ]
        ranks = _spans([len(down) for down, *_ in adapted])
        self.adapters = [_Adapter(*parts, span) for parts, span in zip(adapted, ranks, strict=True)]

    def refresh(self) -> None:
        """Takes up the optimizer's last update, in the model's dtype."""
        if self.adapters:
            dtype = self.weight_OI.dtype
            self.down_RI = torch.cat([adapter.down for adapter in self.adapters]).to(dtype)
            self.ups_OR = [(adapter.up * adapter.scale).to(dtype) for adapter in self.adapters]

    def forward(self, x_TI: Tensor, keep: Allocate, onto_TO: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The output, added to `onto_TO` in place if given, and the adapters' narrow activations."""
        if onto_TO is None:
            y_TO = self.weights.forward(x_TI, keep(x_TI, len(x_TI), len(self.weight_OI)))
        else:
            y_TO = self.weights.forward(x_TI, onto_TO, add=True)
        if self.bias_O is not None:
            y_TO += self.bias_O
        if not self.adapters:
            return y_TO, None
        narrow_TR = self.matmul(x_TI, self.down_RI.T, keep(x_TI, len(x_TI), len(self.down_RI)))
        for adapter, up_OR in zip(self.adapters, self.ups_OR, strict=True):
            self.matmul(narrow_TR[:, adapter.ranks], up_OR.T, y_TO[:, adapter.outputs], add=True)
        return y_TO, narrow_TR

    def learn_up(self, dy_TO: Tensor, narrow_TR: Tensor | None) -> Tensor | None:
        """Adds to the gradients of the B factors, and returns that of the narrow activations."""
        if narrow_TR is None:
            return None
        for adapter in self.adapters:
            _accumulate(adapter.up, dy_TO[:, adapter.outputs].T, narrow_TR[:, adapter.ranks], adapter.scale)
        ups = zip(self.adapters, self.ups_OR, strict=True)
        return torch.cat([self.matmul(dy_TO[:, adapter.outputs], up_OR) for adapter, up_OR in ups], dim=1)

    def learn_down(self, dnarrow_TR: Tensor | None, x_TI: Tensor, gain_I: Tensor | None = None) -> None:
        """Adds to the gradients of the A factors. The input was `x_TI * gain_I`, which need not be rebuilt."""
        if dnarrow_TR is None:
            return
        gradient_RI = (dnarrow_TR.T @ x_TI).float()
        if gain_I is not None:
            gradient_RI *= gain_I
        for adapter in self.adapters:
            if adapter.down.grad is None:
                adapter.down.grad = torch.zeros_like(adapter.down)
            adapter.down.grad += gradient_RI[adapter.ranks]

    def backward(self, dy_TO: Tensor, dnarrow_TR: Tensor | None) -> Tensor:
        dx_TI = self.weights.backward(dy_TO)
        return dx_TI if dnarrow_TR is None else self.matmul(dnarrow_TR, self.down_RI, dx_TI, add=True)
