"""Loads models as a plan says."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, BitsAndBytesConfig

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.engine.plan import Execution
from mindxtrain_assets.packing.images import SEEING_MODELS


def load_config(folder: Path, trust_remote_code: bool = False) -> Any:
    try:
        return AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    except (OSError, ValueError) as error:
        raise InputError(f"model.name: cannot read {folder / 'config.json'}: {first_line(error)}") from None


def model_class(config: Any) -> Any:
    return AutoModelForImageTextToText if config.model_type in SEEING_MODELS else AutoModelForCausalLM


def _packed_into(bits: int, execution: Execution) -> dict[str, Any]:
    nf4 = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True, "bnb_4bit_compute_dtype": execution.dtype}
    config = BitsAndBytesConfig(load_in_4bit=True, **nf4) if bits == 4 else BitsAndBytesConfig(load_in_8bit=True)
    return {"quantization_config": config, "device_map": {"": execution.device}}


def load_model(folder: Path, execution: Execution, trust_remote_code: bool = False, bits: int | None = None) -> Any:
    """With `bits`, bitsandbytes holds the linear layers in that many."""
    torch.set_num_threads(execution.threads)
    try:
        model, report = model_class(load_config(folder, trust_remote_code)).from_pretrained(
            folder,
            dtype=getattr(torch, execution.dtype),
            attn_implementation=execution.stock_attention,
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
            **(_packed_into(bits, execution) if bits else {}),
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load {folder} as a causal language model: {first_line(error)}") from None
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{folder} lacks the weights {missing[0]}. Name a complete causal language model.")
    model.config.use_cache = False
    return (model if bits else model.to(execution.device)).eval()


def load_trained(base: Path, checkpoint: Path, execution: Execution, trust_remote_code: bool = False) -> Any:
    """The checkpoint as a plain model. An adapter is merged in float32, where its update is not rounded away."""
    if not (checkpoint / "adapter_config.json").exists():
        return load_model(checkpoint, execution, trust_remote_code)
    from peft import PeftModel

    model = load_model(base, execution, trust_remote_code)
    try:
        adapted = PeftModel.from_pretrained(model, checkpoint)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(f"{checkpoint} does not load on the recipe's model: {first_line(error)}") from None
    for layer in adapted.modules():
        if hasattr(layer, "lora_A"):
            layer.float().merge()
            layer.to(getattr(torch, execution.dtype))
    return adapted.unload().eval()


def cast_weights(model: Any, dtype: torch.dtype) -> Any:
    """Unlike `model.to`, leaves buffers alone: rotary frequencies must stay in float32."""
    for parameter in model.parameters():
        parameter.data = parameter.data.to(dtype)
    model.config.dtype = dtype
    return model
