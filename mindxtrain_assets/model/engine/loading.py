"""Loads models as a plan says. Every tensor of the files and of the model is accounted for."""

import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    BitsAndBytesConfig,
    GenerationConfig,
)

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.text import some
from mindxtrain_assets.model.encoding.images import VISION_MODELS
from mindxtrain_assets.model.engine.plain_lora import read_plain
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.stock import logits_differ, probe_logits

_ADAPTER_CONFIG = "adapter_config.json"
# Tensors that no text passes through: other senses, heads for speculative decoding, and the masks of old checkpoints.
_UNUSED_BY_TEXT = re.compile(
    r"(^|\.)(visual|vision_\w+|audio_\w+|multi_modal_projector|mtp)\.|\.(attn|attention)\.(masked_)?bias$"
)


def load_config(folder: Path, trust_remote_code: bool = False) -> Any:
    if (folder / _ADAPTER_CONFIG).exists():
        raise InputError(
            f"model.name: {folder / _ADAPTER_CONFIG} would be loaded as a part of the base model. "
            "Move the adapter's files to a folder of their own."
        )
    try:
        return AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"model.name: cannot read {folder / 'config.json'}: {first_line(error)}") from None


def check_own_code(folder: Path) -> None:
    """A model's own code was written for one version of Transformers. It is built here without weights, as a trial."""
    config = load_config(folder, trust_remote_code=True)
    if not getattr(config, "auto_map", None):
        return
    try:
        with torch.device("meta"):
            model_class(config).from_config(config, trust_remote_code=True)
    except Exception as error:  # It is not our code, and may raise anything.
        raise InputError(
            f"model.name: the model's own code does not run under Transformers {transformers.__version__}: "
            f"{type(error).__name__}: {first_line(error)}\n"
            "Set model.revision to a commit that does, or name another model."
        ) from None


def model_class(config: Any) -> Any:
    return AutoModelForImageTextToText if config.model_type in VISION_MODELS else AutoModelForCausalLM


def _packed_into(bits: int, execution: Execution) -> dict[str, Any]:
    nf4 = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True, "bnb_4bit_compute_dtype": execution.dtype}
    config = BitsAndBytesConfig(load_in_4bit=True, **nf4) if bits == 4 else BitsAndBytesConfig(load_in_8bit=True)
    return {"quantization_config": config, "device_map": {"": execution.device}}


def _refuse_unaccounted(folder: Path, report: dict[str, Any]) -> None:
    faults = {
        "lacks the weights": report["missing_keys"],
        "has no use for the weights": [name for name in report["unexpected_keys"] if not _UNUSED_BY_TEXT.search(name)],
        "has another shape than its config.json says for": [name for name, *_ in report["mismatched_keys"]],
    }
    if found := [f"{fault} {some(sorted(names))}" for fault, names in faults.items() if names]:
        raise InputError(
            f"The model in {folder} {', and '.join(found)}. Name a causal language model whose weights and "
            "config.json belong together."
        )


def _note_untied(model: Any) -> None:
    """Whoever reads a config that says otherwise would drop the output layer."""
    says_tied = any(
        getattr(each, "tie_word_embeddings", False) for each in (model.config, model.config.get_text_config())
    )
    if says_tied and model.get_output_embeddings().weight is not model.get_input_embeddings().weight:
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
        model.all_tied_weights_keys = model.get_expanded_tied_weights_keys(all_submodels=True)


def load_model(folder: Path, execution: Execution, trust_remote_code: bool = False, bits: int | None = None) -> Any:
    """Loads a model. Of its generation settings only the special tokens are kept: whoever decodes says how.

    With `bits`, bitsandbytes holds the linear layers in that many.
    """
    torch.set_num_threads(execution.threads)
    try:
        model, report = model_class(load_config(folder, trust_remote_code)).from_pretrained(
            folder,
            dtype=getattr(torch, execution.dtype),
            attn_implementation=execution.attn_implementation,
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # So that the report names them.
            **(_packed_into(bits, execution) if bits else {}),
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"Cannot load {folder} as a causal language model: {first_line(error)}") from None
    _refuse_unaccounted(folder, report)
    _note_untied(model)
    own = model.generation_config
    pad = own.pad_token_id if (own.pad_token_id or 0) >= 0 else None
    model.generation_config = GenerationConfig(
        bos_token_id=own.bos_token_id, eos_token_id=own.eos_token_id, pad_token_id=pad
    )
    model.config.use_cache = False
    return (model if bits else model.to(execution.device)).eval()


def _unmergeable(checkpoint: Path, kind: str) -> InputError:
    return InputError(
        f"{checkpoint} is a {kind} adapter that cannot be merged into this model's weights without changing its "
        "answers. Import a LoRA adapter, or a whole model."
    )


@contextmanager
def _as_misfit(checkpoint: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, TypeError, KeyError, SafetensorError) as error:
        why = textwrap.shorten(str(error), 400)
        raise InputError(
            f"{checkpoint} does not load on the recipe's model: {why}\nSet model.name to the model it was trained on."
        ) from None


def _check_files(adapter: Path) -> None:
    if whole := sorted([*adapter.glob("model*.safetensors"), *adapter.glob("pytorch_model*.bin")]):
        raise InputError(f"{adapter} holds both an adapter and the whole model {whole[0].name}. Keep one of them.")
    if not any(adapter.glob("adapter_model.*")):  # PEFT would look for the folder's name on the Hub.
        raise InputError(f"{adapter} has no adapter_model.safetensors. Give a complete adapter.")


def load_adapted(base: Path, checkpoint: Path, execution: Execution, trust_remote_code: bool = False) -> Any:
    """The adapter on its base, as stock PEFT applies it."""
    from peft import PeftConfig, PeftModel

    _check_files(checkpoint)
    with _as_misfit(checkpoint):
        config = PeftConfig.from_pretrained(str(checkpoint))
    if config.is_prompt_learning or config.is_adaption_prompt or config.task_type not in (None, "CAUSAL_LM"):
        raise _unmergeable(checkpoint, f"{config.peft_type.value} ({config.task_type})")
    model = load_model(base, execution, trust_remote_code)
    with _as_misfit(checkpoint):
        return PeftModel.from_pretrained(model, checkpoint, config=config, strict_adapter_check="error").eval()


def _merge(adapted: Any, dtype: torch.dtype) -> Any:
    from peft.tuners.tuners_utils import BaseTunerLayer

    ends = adapted.get_input_embeddings(), adapted.get_output_embeddings()
    if any(isinstance(part, BaseTunerLayer) for end in ends for part in end.modules()):
        # An update to one of two tied layers must not reach the other.
        for part in ends[1].modules():
            if (weight := part._parameters.get("weight")) is not None:
                part.weight = torch.nn.Parameter(weight.detach().clone(), requires_grad=False)
    for layer in [module for module in adapted.modules() if isinstance(module, BaseTunerLayer)]:
        layer.float().merge()
        layer.to(dtype)
    with warnings.catch_warnings(action="ignore"):  # That those are merged already. Replaced layers are not.
        model = adapted.merge_and_unload().eval()
    _note_untied(model)
    return model


def load_trained(base: Path, checkpoint: Path, execution: Execution, trust_remote_code: bool = False) -> Any:
    """The checkpoint as a plain model. An adapter is merged in float32, where its update is not rounded away."""
    if not (checkpoint / _ADAPTER_CONFIG).exists():
        return load_model(checkpoint, execution, trust_remote_code)
    _check_files(checkpoint)
    with _as_misfit(checkpoint):
        plain = read_plain(checkpoint)
    if plain:
        if plain.merge_into(model := load_model(base, execution, trust_remote_code)):
            return model
        del model
    adapted = load_adapted(base, checkpoint, execution, trust_remote_code)
    kind, expected = adapted.active_peft_config.peft_type.value, probe_logits(adapted)
    try:
        model = _merge(adapted, getattr(torch, execution.dtype))
    except (NotImplementedError, ValueError, AttributeError) as error:
        raise _unmergeable(checkpoint, f"{kind} ({first_line(error)})") from None
    if logits_differ(model, expected):
        raise _unmergeable(checkpoint, kind)
    return model


def cast_weights(model: Any, dtype: torch.dtype) -> Any:
    """Casts the parameters. Unlike `model.to`, it leaves buffers alone: rotary frequencies must stay in float32."""
    for parameter in model.parameters():
        parameter.data = parameter.data.to(dtype)
    model.config.dtype = dtype
    return model
