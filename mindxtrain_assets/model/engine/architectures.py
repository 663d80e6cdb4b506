"""Which ways of running are exact for a model. Tests compare each with unpacked gradients."""

from dataclasses import dataclass
from typing import Any

# Architectures whose tokens meet in attention alone.
TREE_SAFE = ("llama", "mistral", "qwen2", "qwen3", "qwen3_moe")
# Those that answer a prompt the same behind masked padding.
PADDING_SAFE = (*TREE_SAFE, "qwen3_5_text", "qwen3_5_moe_text", "qwen3_vl")
FUSED_MODULES = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")


@dataclass(frozen=True)
class Traits:
    unsafe_for_trees: str | None = None
    """Why rows must stay apart, if they must."""
    can_fuse: bool = False
    head_size: int = 0


def head_size(config: Any) -> int:
    return int(getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads)


def traits_of(config: Any) -> Traits:
    if config.model_type not in TREE_SAFE or getattr(config, "auto_map", None):
        return Traits(f"{config.model_type} is not known to keep packed rows apart")
    if (config.rope_parameters or {}).get("rope_type") in ("dynamic", "longrope"):
        return Traits("its rotary frequencies depend on the longest row of a pack")
    is_plain = config.model_type != "qwen3_moe" and config.hidden_act == "silu" and not config.attention_dropout
    return Traits(can_fuse=is_plain, head_size=head_size(config))
