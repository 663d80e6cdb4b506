"""One decoder layer. Its two halves each add to the residual stream in place, and return their backward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from mindxtrain_assets.engine.attention import Observer
from mindxtrain_assets.engine.fused.blocks import BlockAttention
from mindxtrain_assets.engine.fused.pointwise import Norm, rotate_, swiglu, swiglu_backward_
from mindxtrain_assets.engine.fused.projection import Projection

Backward = Callable[[Tensor], Tensor]
"""Takes the gradient of the stream after a half, and returns that of the stream before it. Works once."""


@dataclass(frozen=True)
class Pass:
    """What all layers share while they run over one tree."""

    cos_T1E: Tensor
    sin_T1E: Tensor
    attention: Callable[[int | None], BlockAttention]
    observer: Observer | None


class Layer:
    def __init__(self, module: Any, config: Any) -> None:
        attention, mlp = module.self_attn, module.mlp
        self.index: int = attention.layer_idx
        self.heads: int = config.num_attention_heads
        self.key_heads: int = config.num_key_value_heads
        self.head_size: int = attention.head_dim
        self.scale: float = attention.scaling
        default_window = config.sliding_window if config.model_type == "mistral" else None
        self.window: int | None = getattr(attention, "sliding_window", default_window)
        self.attention_norm, self.mlp_norm = (
            Norm(module.input_layernorm),
            Norm(module.post_attention_layernorm),
        )
        self.head_norms = [Norm(getattr(attention, name)) for name in ("q_norm", "k_norm") if hasattr(attention, name)]
        self.qkv = Projection(attention.q_proj, attention.k_proj, attention.v_proj)
        self.out = Projection(attention.o_proj)
        self.gate_up = Projection(mlp.gate_proj, mlp.up_proj)
        self.down = Projection(mlp.down_proj)

    def refresh(self) -> None:
        for projection in (self.qkv, self.out, self.gate_up, self.down):
            projection.refresh()

    def attend(self, x_TD: Tensor, shared: Pass, rows_U: Tensor | None = None) -> tuple[Tensor, Backward]:
        """With `rows_U`, only those positions go on; the others still serve as keys."""
        unit_TD, factor = self.attention_norm.forward(x_TD)
        qkv, narrow_qkv = self.qkv.forward(unit_TD * self.attention_norm.gain)
        heads = qkv.view(len(qkv), -1, self.head_size)
        q, k, v = heads.split([self.heads, self.key_heads, self.key_heads], dim=1)
        qk, kv = heads[:, : -self.key_heads], heads[:, self.heads :]
        normed = [(norm, part, *norm.forward(part)) for norm, part in zip(self.head_norms, (q, k), strict=False)]
        for norm, part, unit, _ in normed:
            part.copy_(unit).mul_(norm.gain)
        rotate_(qk, shared.cos_T1E, shared.sin_T1E, 1)
        if shared.observer:
            shared.observer(self.index, k.transpose(0, 1)[None], v.transpose(0, 1)[None])
        attention = shared.attention(self.window)
        mixed_THE, sums = attention.forward(q, kv, self.scale)
        mixed = mixed_THE.flatten(1) if rows_U is None else mixed_THE.flatten(1)[rows_U]
        stream, narrow_out = self.out.forward(mixed, onto_TO=x_TD if rows_U is None else x_TD[rows_U])

        def spread(gradient: Tensor) -> Tensor:
            if rows_U is None:
                return gradient
            return gradient.new_zeros(len(qkv), gradient.shape[1]).index_copy_(0, rows_U, gradient)

        def backward(dstream: Tensor) -> Tensor:
            dnarrow = self.out.learn_up(dstream, narrow_out)
            self.out.learn_down(dnarrow, mixed)
            dmixed_THE = spread(self.out.backward(dstream, dnarrow)).view_as(mixed_THE)
            # From here on, qkv and its views hold their gradients.
            attention.backward(dmixed_THE, q, kv, mixed_THE, sums, self.scale)
            rotate_(qk, shared.cos_T1E, shared.sin_T1E, -1)
            for norm, part, unit, part_factor in normed:
                norm.backward(part, unit, part_factor)
            dnarrow = self.qkv.learn_up(qkv, narrow_qkv)
            self.qkv.learn_down(dnarrow, unit_TD, self.attention_norm.gain)
            if self.index == 0:  # Nothing below the first layer learns.
                return dstream
            return self.attention_norm.backward(self.qkv.backward(qkv, dnarrow), unit_TD, factor, spread(dstream))

        return stream, backward

    def feed_forward(self, x_TD: Tensor) -> tuple[Tensor, Backward]:
        unit_TD, factor = self.mlp_norm.forward(x_TD)
        gate_up, narrow_in = self.gate_up.forward(unit_TD * self.mlp_norm.gain)
        stream, narrow_out = self.down.forward(swiglu(gate_up), onto_TO=x_TD)

        def backward(dstream: Tensor) -> Tensor:
            dnarrow = self.down.learn_up(dstream, narrow_out)
            self.down.learn_down(dnarrow, swiglu_backward_(gate_up, self.down.backward(dstream, dnarrow)))
            dnarrow = self.gate_up.learn_up(gate_up, narrow_in)
            self.gate_up.learn_down(dnarrow, unit_TD, self.mlp_norm.gain)
            return self.mlp_norm.backward(self.gate_up.backward(gate_up, dnarrow), unit_TD, factor, dstream)

        return stream, backward

    def forward(self, x_TD: Tensor, shared: Pass, rows_U: Tensor | None) -> tuple[Tensor, Backward]:
        x_TD, through_attention = self.attend(x_TD, shared, rows_U)
        x_TD, through_mlp = self.feed_forward(x_TD)
        return x_TD, lambda gradient: through_attention(through_mlp(gradient))

    def forward_keeping_input(self, x_TD: Tensor, shared: Pass, rows_U: Tensor | None) -> tuple[Tensor, Backward]:
        """Gradient checkpointing: the backward pass runs the layer again."""
        return self.forward(x_TD.clone(), shared, rows_U)[0], lambda d: self.forward(x_TD, shared, rows_U)[1](d)
