"""Which of Quark's schemes a recipe means, and whether Quark can run for a model."""

import os
import shutil
from typing import Any

from mindxtrain_assets.core.collector import collector_paused
from mindxtrain_assets.core.errors import InputError, StageError, first_line
from mindxtrain_assets.pipeline.context import Context
from mindxtrain_assets.provenance.base_model import BaseModelPin
from mindxtrain_assets.recipe.measure import Quantize

_WITHOUT = "To go without quantizing, set quantize.enabled=false."
# Known to have a template, so the check before training need not spend seconds on importing Quark.
_HAS_TEMPLATE = ("llama", "mistral", "qwen2", "qwen3", "qwen3_moe", "qwen3_5", "qwen3_5_moe", "instella")


def scheme_name(settings: Quantize) -> str:
    if settings.scheme == "quark_fp8":
        return "ptpc_fp8" if settings.ptpc else "fp8"
    return "mxfp4_weight_only" if settings.weight_only else "mxfp4"


def import_quark() -> Any:
    """Takes many seconds, as Quark parses every model of Transformers. Call it only where it is needed."""
    try:
        with collector_paused():
            import quark.torch
    except (ImportError, RuntimeError, OSError) as error:
        raise StageError(
            f"AMD Quark does not load: {first_line(error)}. Run `pip install amd-quark`. {_WITHOUT}"
        ) from None
    return quark.torch


def check_quantizable(model_type: str, here: bool = True) -> None:
    if here and not shutil.which(os.environ.get("CXX", "c++").split()[0]):
        raise InputError(
            f"AMD Quark builds its kernels with a C++ compiler, and none is on PATH. Install g++. {_WITHOUT}"
        )
    if model_type not in _HAS_TEMPLATE and model_type not in import_quark().LLMTemplate.list_available():
        raise InputError(f"quantize.scheme: AMD Quark has no template for {model_type} models. {_WITHOUT}")


def preflight(context: Context, pin: BaseModelPin) -> None:
    if context.recipe.quantize.active:
        check_quantizable(pin.model_type, here=not context.executor.uses_pods)
