"""What llama.cpp must be told of a model's shape, under the keys that follow the architecture's name."""

from typing import Any

from mindxtrain_assets.model.engine.architectures import head_size
from mindxtrain_assets.release.gguf import Unconvertible

Settings = dict[str, int | float | str | list[int]]
NAMES = {
    "llama": "llama",
    "mistral": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3_moe": "qwen3moe",
    "qwen3_5": "qwen35",
    "qwen3_5_text": "qwen35",
    "qwen3_5_moe": "qwen35moe",
    "qwen3_5_moe_text": "qwen35moe",
}
"""llama.cpp's name for each model type of Transformers."""
_PLAIN_YARN = {"rope_type", "type", "rope_theta", "factor", "original_max_position_embeddings"}


def architecture_of(model_type: str) -> str:
    if model_type not in NAMES:
        raise Unconvertible(f"it is a {model_type}, and only Llama, Mistral, Qwen2, Qwen3 and Qwen3.5 are converted")
    return NAMES[model_type]


def _rotation(config: Any, architecture: str) -> Settings:
    """Llama 3's scaling is a tensor, and needs no key."""
    rope = config.rope_parameters
    kind, turned = rope.get("rope_type", "default"), int(head_size(config) * rope.get("partial_rotary_factor", 1))
    settings: Settings = {"rope.freq_base": float(rope["rope_theta"]), "rope.dimension_count": turned}
    if kind == "linear" or (kind == "yarn" and rope.keys() <= _PLAIN_YARN):
        original = rope.get("original_max_position_embeddings") or config.max_position_embeddings
        scaling: Settings = {"type": kind, "factor": float(rope["factor"]), "original_context_length": original}
        settings |= {f"rope.scaling.{key}": value for key, value in scaling.items()}
    elif kind != "default" and (kind, architecture) != ("llama3", "llama"):
        raise Unconvertible(f"it scales its rotary frequencies in a way that is not converted ({kind})")
    return settings


def _experts(config: Any) -> Settings:
    if getattr(config, "mlp_only_layers", None) or getattr(config, "decoder_sparse_step", 1) != 1:
        raise Unconvertible("only some of its layers have experts")
    if not getattr(config, "norm_topk_prob", True):
        raise Unconvertible("it does not normalize its experts' weights, and llama.cpp always does")
    shared = getattr(config, "shared_expert_intermediate_size", 0)
    return {
        "expert_count": config.num_experts,
        "expert_used_count": config.num_experts_per_tok,
        "expert_feed_forward_length": config.moe_intermediate_size,
    } | ({"expert_shared_feed_forward_length": shared} if shared else {})


def _recurrence(config: Any) -> Settings:
    is_full = [kind == "full_attention" for kind in config.layer_types]
    interval = [*is_full, True].index(True) + 1
    if is_full != [(layer + 1) % interval == 0 for layer in range(len(is_full))]:
        raise Unconvertible("its attention layers are not evenly spaced")
    return {
        "full_attention_interval": interval,
        "rope.dimension_sections": [*config.rope_parameters.get("mrope_section", (11, 11, 10)), 0][:4],
        "ssm.conv_kernel": config.linear_conv_kernel_dim,
        "ssm.state_size": config.linear_key_head_dim,
        "ssm.group_count": config.linear_num_key_heads,
        "ssm.time_step_rank": config.linear_num_value_heads,
        "ssm.inner_size": config.linear_num_value_heads * config.linear_value_head_dim,
    }


def settings_of(config: Any) -> Settings:
    """Raises where llama.cpp would compute something else than Transformers."""
    architecture, config = architecture_of(config.model_type), config.get_text_config()
    if config.hidden_act != "silu" or getattr(config, "auto_map", None):
        raise Unconvertible("its layers are not the stock ones")
    if 0 < (getattr(config, "sliding_window", None) or 0) < config.max_position_embeddings:
        raise Unconvertible("it attends through a sliding window, which llama.cpp ignores for this architecture")
    settings: Settings = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "vocab_size": config.vocab_size,
        "embedding_length": config.hidden_size,
        "feed_forward_length": getattr(config, "intermediate_size", None) or config.moe_intermediate_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": head_size(config),
        "attention.value_length": head_size(config),
        "attention.layer_norm_rms_epsilon": float(config.rms_norm_eps),
    }
    settings |= _experts(config) if architecture.endswith("moe") else {}
    settings |= _recurrence(config) if architecture.startswith("qwen35") else {}
    return settings | _rotation(config, architecture)
