"""Runs the fused layers over prefix trees. Decoding stays with Transformers."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from mindxtrain_assets.model.engine.attention import Observer
from mindxtrain_assets.model.engine.batch import Batch
from mindxtrain_assets.model.engine.fused.arena import Allocate, Arena, fresh
from mindxtrain_assets.model.engine.fused.kernels import Kernels, Norm
from mindxtrain_assets.model.engine.fused.layer import Backward, Layer, Pass
from mindxtrain_assets.model.engine.loss import head_of, loss_and_gradient
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.trees import TreeRunner


class FusedRunner(TreeRunner):
    def __init__(self, model: Any, execution: Execution, kernels: Kernels) -> None:
        super().__init__(model, execution)
        self.kernels = kernels
        self.arena = Arena()
        self.layers = [Layer(layer, model.config, kernels) for layer in model.model.layers]
        self.norm = Norm(model.model.norm)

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

    def _stream(self, batch: Batch, observer: Observer | None, tape: list[Backward] | None) -> Tensor:
        """The residual stream at the labelled positions. The last layer computes no others."""
        x_TD = self.model.model.embed_tokens(batch.tokens_T)
        angles = self.model.model.rotary_emb(x_TD, batch.depth_T[None])
        cos_T1E, sin_T1E = (part[0, :, None, : part.shape[-1] // 2].contiguous() for part in angles)
        recompute = tape is not None and self.execution.gradient_checkpointing
        keep: Allocate = fresh
        if tape is not None and not recompute:
            # A tenth more, for the adapters' narrow activations.
            tokens = max(len(x_TD), self.execution.pack_tokens)
            self.arena.reset(int(1.1 * tokens * self.kept_bytes_per_token(len(self.layers))))
            keep = self.arena
        shared = Pass(cos_T1E, sin_T1E, cache(partial(self.kernels.attention, batch)), observer, keep)
        for layer in self.layers:
            rows_U = batch.labels.positions_U if layer is self.layers[-1] else None
            x_TD, backward = (layer.forward_keeping_input if recompute else layer.forward)(x_TD, shared, rows_U)
            if tape is not None:
                tape.append(backward)
        return x_TD

    def _hidden(self, batch: Batch, observer: Observer | None = None) -> Tensor:
        return self.kernels.norm(self.norm, self._stream(batch, observer, None))[0]

    @torch.no_grad()
    def _learn(self, batch: Batch, labels_in_step: float) -> Tensor:
        tape: list[Backward] = []
        hidden_UD, unit_UD, factor = self.kernels.norm(self.norm, self._stream(batch, None, tape))
        loss, gradient = loss_and_gradient(hidden_UD, head_of(self.model), batch.labels, self.kernels.matmul)
        gradient = self.kernels.norm_backward(self.norm, gradient.div_(labels_in_step), unit_UD, factor, None)
        while tape:
            gradient = tape.pop()(gradient)
        return loss
