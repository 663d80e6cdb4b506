"""One decoder layer. Its two halves each add to the residual stream in place, and return their backward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from mindxtrain_assets.model.engine.fused.arena import Allocate
from mindxtrain_assets.model.engine.fused.attention import Attention, Heads
from mindxtrain_assets.model.engine.fused.kernels import Kernels, Norm
from mindxtrain_assets.model.engine.fused.projection import Projection

Backward = Callable[[Tensor], Tensor]
"""Takes the gradient of the stream after a half, and returns that of the stream before it. Works once."""


@dataclass(frozen=True)
class Pass:
    """What all layers share while they run over one tree."""

    cos_T1E: Tensor
    sin_T1E: Tensor
    attention: Callable[[Heads, int], Attention]
    """By a layer's heads and number."""
    keep: Allocate
    """Memory for what the backward pass needs."""


class Layer:
    def __init__(self, module: Any, config: Any, kernels: Kernels) -> None:
        attention, mlp = module.self_attn, module.mlp
        self.kernels = kernels
        self.index: int = attention.layer_idx
        window = getattr(attention, "sliding_window", config.sliding_window if config.model_type == "mistral" else None)
        self.heads = Heads(
            config.num_attention_heads, config.num_key_value_heads, attention.head_dim, attention.scaling, window
        )
        self.attention_norm, self.mlp_norm = Norm(module.input_layernorm), Norm(module.post_attention_layernorm)
        self.head_norms = [Norm(getattr(attention, name)) for name in ("q_norm", "k_norm") if hasattr(attention, name)]
        self.qkv = Projection(kernels.matmul, attention.q_proj, attention.k_proj, attention.v_proj)
        self.out = Projection(kernels.matmul, attention.o_proj)
        self.gate_up = Projection(kernels.matmul, mlp.gate_proj, mlp.up_proj)
        self.down = Projection(kernels.matmul, mlp.down_proj)
        self.projections = (self.qkv, self.out, self.gate_up, self.down)

    def attend(self, x_TD: Tensor, shared: Pass, rows_U: Tensor | None) -> tuple[Tensor, Backward]:
        """With `rows_U`, only those positions go on; the others still serve as keys."""
        kernels, heads = self.kernels, self.heads
        normed_TD, unit_TD, factor = kernels.norm(self.attention_norm, x_TD, shared.keep)
        qkv, narrow_qkv = self.qkv.forward(normed_TD, shared.keep)
        q, k, _ = heads.of(qkv).split([heads.queries, heads.keys, heads.keys], dim=1)
        head_norms = []
        for norm, part in zip(self.head_norms, (q, k), strict=False):
            normed, unit, part_factor = kernels.norm(norm, part, shared.keep)
            part.copy_(normed)
            head_norms.append((norm, part, unit, part_factor))
        kernels.rotate_(qkv, heads, shared.cos_T1E, shared.sin_T1E, 1)
        attention = shared.attention(heads, self.index)
        mixed_THE, log_sums = attention.forward(qkv, shared.keep)
        mixed = mixed_THE.flatten(1) if rows_U is None else mixed_THE.flatten(1)[rows_U]
        stream, narrow_out = self.out.forward(mixed, shared.keep, onto_TO=x_TD if rows_U is None else x_TD[rows_U])

        def spread(gradient: Tensor) -> Tensor:
            if rows_U is None:
                return gradient
            return gradient.new_zeros(len(qkv), gradient.shape[1]).index_copy_(0, rows_U, gradient)

        def backward(dstream: Tensor) -> Tensor:
            dnarrow = self.out.learn_up(dstream, narrow_out)
            self.out.learn_down(dnarrow, mixed)
            dmixed_THE = spread(self.out.backward(dstream, dnarrow)).view_as(mixed_THE)
            # From here on, qkv and its views hold their gradients.
            attention.backward_(qkv, mixed_THE, dmixed_THE, log_sums)
            kernels.rotate_(qkv, heads, shared.cos_T1E, shared.sin_T1E, -1)
            for norm, part, unit, part_factor in head_norms:
                part.copy_(kernels.norm_backward(norm, part, unit, part_factor, None))
            dnarrow = self.qkv.learn_up(qkv, narrow_qkv)
            self.qkv.learn_down(dnarrow, unit_TD, self.attention_norm.gain)
            if self.index == 0:  # Nothing below the first layer learns.
                return dstream
            dnormed_TD = self.qkv.backward(qkv, dnarrow)
            return kernels.norm_backward(self.attention_norm, dnormed_TD, unit_TD, factor, spread(dstream))

        return stream, backward

    def feed_forward(self, x_TD: Tensor, keep: Allocate) -> tuple[Tensor, Backward]:
        kernels = self.kernels
        normed_TD, unit_TD, factor = kernels.norm(self.mlp_norm, x_TD, keep)
        gate_up, narrow_in = self.gate_up.forward(normed_TD, keep)
        stream, narrow_out = self.down.forward(kernels.swiglu(gate_up), keep, onto_TO=x_TD)

        def backward(dstream: Tensor) -> Tensor:
            dnarrow = self.down.learn_up(dstream, narrow_out)
            self.down.learn_down(dnarrow, kernels.swiglu_backward_(gate_up, self.down.backward(dstream, dnarrow)))
            dnarrow = self.gate_up.learn_up(gate_up, narrow_in)
            self.gate_up.learn_down(dnarrow, unit_TD, self.mlp_norm.gain)
            dnormed_TD = self.gate_up.backward(gate_up, dnarrow)
            return kernels.norm_backward(self.mlp_norm, dnormed_TD, unit_TD, factor, dstream)

        return stream, backward

    def forward(self, x_TD: Tensor, shared: Pass, rows_U: Tensor | None) -> tuple[Tensor, Backward]:
        for projection in self.projections:
            projection.refresh()
        x_TD, through_attention = self.attend(x_TD, shared, rows_U)
        x_TD, through_mlp = self.feed_forward(x_TD, shared.keep)
        return x_TD, lambda gradient: through_attention(through_mlp(gradient))

    def forward_keeping_input(self, x_TD: Tensor, shared: Pass, rows_U: Tensor | None) -> tuple[Tensor, Backward]:
        """Gradient checkpointing: the backward pass runs the layer again."""
        return self.forward(x_TD.clone(), shared, rows_U)[0], lambda d: self.forward(x_TD, shared, rows_U)[1](d)
