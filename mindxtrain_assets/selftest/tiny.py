"""Tiny random models of the real architectures, a tokenizer, and rows that they can learn in seconds."""

from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from mindxtrain_assets.data.conversation import Conversation
from mindxtrain_assets.model.encoding.chat import CHATML
from mindxtrain_assets.recipe.methods import Takes

_SPECIAL = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
_SIZES = {
    "vocab_size": 288, "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 64, "max_position_embeddings": 1024, "initializer_range": 0.07,
    "bos_token_id": None, "eos_token_id": 2, "tie_word_embeddings": False,
}  # fmt: skip
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
_RECURRENT = {
    "layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 16, "linear_value_head_dim": 16,
    "linear_num_key_heads": 2, "linear_num_value_heads": 4,
    "rope_parameters": {"rope_theta": 1e4, "partial_rotary_factor": 0.25, "mrope_section": [3, 3, 2]},
}  # fmt: skip
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "qwen3": _SIZES,
    "qwen3_moe": _SIZES | _EXPERTS,
    "qwen3_5_text": _SIZES | _RECURRENT,
    "qwen3_5_moe_text": _SIZES | _RECURRENT | _EXPERTS | {"shared_expert_intermediate_size": 32},
}
_TOPICS = ("index", "cache", "route", "report")
REWARD = "def letters(answer, reference, prompt):\n    return sum('a' <= each <= 'z' for each in answer)\n"


def save_model(folder: Path, model_type: str) -> Path:
    """Its tokenizer has a token for each byte."""
    vocabulary = {
        token: number for number, token in enumerate([*_SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet())])
    }
    bytewise = Tokenizer(models.BPE(vocabulary, []))
    bytewise.pre_tokenizer, bytewise.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    bytewise.add_special_tokens(list(_SPECIAL))
    ends = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    PreTrainedTokenizerFast(tokenizer_object=bytewise, chat_template=CHATML, **ends).save_pretrained(folder)
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **ARCHITECTURES[model_type])
    AutoModelForCausalLM.from_config(config, dtype=torch.float32).save_pretrained(folder)
    return folder


def rows_for(taken: Takes, count: int = 32) -> list[Conversation]:
    """Their prompts share prefixes of several lengths, and differ in length themselves."""
    rows: list[Conversation] = []
    for number in range(count):
        topic = _TOPICS[number % len(_TOPICS)]
        asked = {"role": "user", "content": f"{topic} {number * number}"}
        rows.append({"messages": [asked, {"role": "assistant", "content": f"yes {topic}"}]})
        if taken in ("pair", "judged"):
            rows[-1]["rejected"] = [{"role": "assistant", "content": f"no {topic}"}]
    return rows
