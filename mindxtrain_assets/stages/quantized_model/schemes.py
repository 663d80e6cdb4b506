"""Which of Quark's schemes a recipe means, and whether Quark can run for a model."""

import os
import shutil
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.collector import collector_paused
from mindxtrain_assets.core.errors import InputError, StageError, first_line
from mindxtrain_assets.core.files import beside
from mindxtrain_assets.core.home import user_cache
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


def _use_a_writable_copy() -> None:
    """On ROCm, importing Quark translates its CUDA sources and writes the results beside them."""
    import torch

    if not torch.version.hip or "quark" in sys.modules or not (found := find_spec("quark")) or not found.origin:
        return
    if not os.access(installed := Path(found.origin).parent, os.W_OK):
        if not (own := user_cache() / f"quark-{metadata.version('amd-quark')}").exists():
            shutil.copytree(installed, (partial := beside(own)) / "quark", copy_function=shutil.copyfile)
            for folder in (path for path in partial.rglob("*") if path.is_dir()):
                folder.chmod(0o755)
            partial.rename(own)
        sys.path.insert(0, str(own))


def import_quark() -> Any:
    """Takes many seconds, as Quark parses every model of Transformers. Call it only where it is needed."""
    try:
        _use_a_writable_copy()
        with collector_paused():
            import quark.torch
    except (ImportError, RuntimeError, OSError) as error:
        raise StageError(
            f"AMD Quark does not load: {first_line(error)}. Run `pip install amd-quark`. {_WITHOUT}"
        ) from None
    return quark.torch


def template_for(model_type: str) -> Any:
    """Quark's, or None. It knows Qwen3.5 by the name of the whole model, of which we load the text part."""
    templates = import_quark().LLMTemplate
    names = (name for name in (model_type, model_type.removesuffix("_text")) if name in templates.list_available())
    return next(map(templates.get, names), None)


def check_quantizable(model_type: str, here: bool = True) -> None:
    if here and not shutil.which(os.environ.get("CXX", "c++").split()[0]):
        raise InputError(
            f"AMD Quark builds its kernels with a C++ compiler, and none is on PATH. Install g++. {_WITHOUT}"
        )
    if model_type not in _HAS_TEMPLATE and template_for(model_type) is None:
        raise InputError(f"quantize.scheme: AMD Quark has no template for {model_type} models. {_WITHOUT}")


def preflight(context: Context, pin: BaseModelPin) -> None:
    if context.recipe.quantize.active:
        check_quantizable(pin.model_type, here=not context.executor.uses_pods)
