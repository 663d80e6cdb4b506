"""A model's tensors under llama.cpp's names and in its layouts."""

import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from mindxtrain_assets.model.engine.architectures import head_size
from mindxtrain_assets.release.gguf import Unconvertible
from mindxtrain_assets.release.gguf.architectures import architecture_of

_ENDS = {"model.embed_tokens": "token_embd", "model.norm": "output_norm", "lm_head": "output"}
_IN_A_LAYER = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "mlp.gate": "ffn_gate_inp",
}
_IN_A_HYBRID = _IN_A_LAYER | {
    "post_attention_layernorm": "post_attention_norm",
    "linear_attn.in_proj_qkv": "attn_qkv",
    "linear_attn.in_proj_z": "attn_gate",
    "linear_attn.in_proj_a": "ssm_alpha",
    "linear_attn.in_proj_b": "ssm_beta",
    "linear_attn.conv1d": "ssm_conv1d",
    "linear_attn.norm": "ssm_norm",
    "linear_attn.out_proj": "ssm_out",
    "mlp.shared_expert.gate_proj": "ffn_gate_shexp",
    "mlp.shared_expert.up_proj": "ffn_up_shexp",
    "mlp.shared_expert.down_proj": "ffn_down_shexp",
    "mlp.shared_expert_gate": "ffn_gate_inp_shexp",
}
_BARE = {
    "mlp.experts.down_proj": "ffn_down_exps.weight",
    "mlp.experts.gate_up_proj": "ffn_gate_up_exps.weight",
    "linear_attn.A_log": "ssm_a",
    "linear_attn.dt_bias": "ssm_dt.bias",
}


def _name(own: str, is_hybrid: bool) -> str:
    layer = re.fullmatch(r"model\.layers\.(\d+)\.(.+)", own)
    prefix, rest = (f"blk.{layer[1]}.", layer[2]) if layer else ("", own)
    module, _, kind = rest.rpartition(".")
    if rest in _BARE:
        return prefix + _BARE[rest]
    if name := (_ENDS if not layer else _IN_A_HYBRID if is_hybrid else _IN_A_LAYER).get(module):
        return f"{prefix}{name}.{kind}"
    raise Unconvertible(f"llama.cpp has no place for its tensor {own}")


def _regrouped(tensor: Tensor, dim: int, *sizes: int) -> Tensor:
    """Splits a dimension into four, and swaps the middle two."""
    return tensor.unflatten(dim, sizes).transpose(dim + 1, dim + 2).flatten(dim, dim + 3)


def _for_a_hybrid(part: str, tensor: Tensor, config: Any) -> Tensor:
    """Transformers keeps the value heads of one key head together. llama.cpp deals them out in turns."""
    keys, values = config.linear_num_key_heads, config.linear_num_value_heads

    def dealt(of_values: Tensor, dim: int = 0) -> Tensor:
        return _regrouped(of_values, dim, 1, keys, values // keys, -1)

    if part in ("attn_qkv", "ssm_conv1d"):
        start, tensor = 2 * keys * config.linear_key_head_dim, tensor.flatten(1)
        return torch.cat([tensor[:start], dealt(tensor[start:])])
    if part in ("attn_gate", "ssm_alpha", "ssm_beta", "ssm_dt", "ssm_out"):
        return dealt(tensor, 1 if part == "ssm_out" else 0)
    if part == "ssm_a":
        return -dealt(tensor).float().exp()
    if part.endswith("norm") and part != "ssm_norm":  # Their gains are stored less one.
        return tensor.float() + 1
    return tensor.flatten() if part == "ffn_gate_inp_shexp" else tensor


def tensors_of(model: Any) -> Iterator[tuple[str, Tensor]]:
    """A head that is tied to the embeddings is left out, and llama.cpp ties it again."""
    config = model.config
    architecture, size = architecture_of(config.model_type), head_size(config)
    is_hybrid = architecture.startswith("qwen35")
    if config.rope_parameters.get("rope_type") == "llama3":
        unscaled = config.rope_parameters["rope_theta"] ** -(torch.arange(0, size, 2) / size)
        yield "rope_freqs.weight", unscaled / model.model.rotary_emb.inv_freq
    for own, parameter in model.named_parameters():
        name, tensor = _name(own, is_hybrid), parameter.detach()
        part = re.sub(r"^blk\.\d+\.|\.(weight|bias)$", "", name)
        if part == "ffn_gate_up_exps":
            yield from zip((name.replace("_up", ""), name.replace("_gate", "")), tensor.chunk(2, dim=1), strict=True)
        elif architecture == "llama" and part in ("attn_q", "attn_k"):
            # Transformers rotates a head's two halves against each other, and llama.cpp rotates neighbours.
            yield name, _regrouped(tensor, 0, -1, 2, size // 2, 1)
        else:
            yield name, _for_a_hybrid(part, tensor, config) if is_hybrid else tensor
