"""Runs the fused layers over prefix trees, and over the decoder's cache."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from mindxtrain_assets.model.engine.allocator import return_freed_memory
from mindxtrain_assets.model.engine.batch import Batch
from mindxtrain_assets.model.engine.decoding.attention import CachedLayout
from mindxtrain_assets.model.engine.fused.arena import Allocate, Arena, fresh
from mindxtrain_assets.model.engine.fused.attention import Heads
from mindxtrain_assets.model.engine.fused.kernels import Kernels, Norm
from mindxtrain_assets.model.engine.fused.layer import Backward, Layer, Pass
from mindxtrain_assets.model.engine.loss import head_of, loss_and_gradient
from mindxtrain_assets.model.engine.matmul import Weights, weights_by
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.trees import TreeRunner


def _never(left: Tensor, out: Tensor | None = None, add: bool = False) -> Tensor:
    raise TypeError("The weights were frozen for a model that does not learn.")


@dataclass(frozen=True)
class _OverCache:
    kernels: Kernels
    layout: CachedLayout
    heads: Heads
    layer: int

    def forward(self, qkv: Tensor, keep: Allocate) -> tuple[Tensor, None]:
        store = self.layout.remember(self.layer, self.heads.of(qkv)[:, self.heads.queries :])
        return self.kernels.attend_cached(self.layout, self.heads, qkv, store), None

    def backward_(self, *_: Any) -> None:
        raise TypeError("Nothing learns through the cache.")


class FusedRunner(TreeRunner):
    def __init__(self, model: Any, execution: Execution, kernels: Kernels) -> None:
        super().__init__(model, execution)
        self.kernels = kernels
        self.arena = Arena()
        self.layers = [Layer(layer, model.config, kernels) for layer in model.model.layers]
        self.norm = Norm(model.model.norm)
        self.head = weights_by(kernels.matmul, head_of(model).data)

    def _frozen(self, weight_OI: Tensor, learns: bool) -> Weights | None:
        if not (forward := self.kernels.frozen(weight_OI)):
            return None
        backward = self.kernels.frozen(weight_OI.T.contiguous()) if learns else None
        return Weights(forward, backward or _never, len(weight_OI))

    def freeze(self, releases_weights: bool = False, learns: bool = False) -> None:
        self.head = self._frozen(head_of(self.model).data, learns) or self.head
        for layer in self.layers:
            for projection in layer.projections:
                if frozen := self._frozen(projection.weight_OI, learns):
                    projection.weights, storage = frozen, projection.weight_OI.untyped_storage()
                    if releases_weights and storage.resizable():
                        storage.resize_(0)
        return_freed_memory()

    def logits(self, hidden_UD: Tensor) -> Tensor:
        return self.head.forward(hidden_UD).float()

    def kept_bytes_per_token(self, depth: int) -> float:
        """What `depth` layers keep for the backward pass."""
        layer = self.layers[0]
        (qkv, stream), mixed, gate_up = (
            layer.qkv.weight_OI.shape,
            layer.out.weight_OI.shape[1],
            len(layer.gate_up.weight_OI),
        )
        each = 2 * stream + qkv * (2 if layer.head_norms else 1) + mixed + gate_up
        values = each + depth * stream if self.execution.gradient_checkpointing else depth * each
        return values * layer.qkv.weight_OI.element_size()

    def _embed(self, tokens_T: Tensor, depth_T: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The stream, and the cosines and sines of its positions."""
        x_TD = self.model.model.embed_tokens(tokens_T)
        angles = self.model.model.rotary_emb(x_TD, depth_T[None])
        cos_T1E, sin_T1E = (part[0, :, None, : part.shape[-1] // 2].contiguous() for part in angles)
        return x_TD, cos_T1E, sin_T1E

    def over_cache(self, layout: CachedLayout) -> Tensor:
        x_TD, cos_T1E, sin_T1E = self._embed(layout.tokens_T, layout.depth_T)
        shared = Pass(cos_T1E, sin_T1E, partial(_OverCache, self.kernels, layout), fresh)
        for layer in self.layers:
            x_TD = layer.forward(x_TD, shared, None)[0]
        return self.kernels.norm(self.norm, x_TD)[0]

    def _stream(self, batch: Batch, tape: list[Backward] | None) -> Tensor:
        """The residual stream at the labelled positions. The last layer computes no others."""
        x_TD, cos_T1E, sin_T1E = self._embed(batch.tokens_T, batch.depth_T)
        recompute = tape is not None and self.execution.gradient_checkpointing
        keep: Allocate = fresh
        if tape is not None and not recompute:
            # A tenth more, for the adapters' narrow activations.
            tokens = max(len(x_TD), self.execution.pack_tokens)
            self.arena.reset(int(1.1 * tokens * self.kept_bytes_per_token(len(self.layers))))
            keep = self.arena
        attention = cache(partial(self.kernels.attention, batch))
        shared = Pass(cos_T1E, sin_T1E, lambda heads, _: attention(heads), keep)
        for layer in self.layers:
            rows_U = batch.labels.positions_U if layer is self.layers[-1] else None
            x_TD, backward = (layer.forward_keeping_input if recompute else layer.forward)(x_TD, shared, rows_U)
            if tape is not None:
                tape.append(backward)
        return x_TD

    def _hidden(self, batch: Batch) -> Tensor:
        return self.kernels.norm(self.norm, self._stream(batch, None))[0]

    @torch.no_grad()
    def _learn(self, batch: Batch, labels_in_step: float) -> Tensor:
        tape: list[Backward] = []
        hidden_UD, unit_UD, factor = self.kernels.norm(self.norm, self._stream(batch, tape))
        loss, gradient = loss_and_gradient(hidden_UD, self.head, batch.labels)
        gradient = self.kernels.norm_backward(self.norm, gradient.div_(labels_in_step), unit_UD, factor, None)
        while tape:
            gradient = tape.pop()(gradient)
        return loss
