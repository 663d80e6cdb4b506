"""AMD Quark: quantize, export, check the files and load them again."""

import math
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.text import some
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.loading import load_config, load_model, model_class
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.stages.quantized_model.schemes import import_quark, template_for

_STORED_AS = {"fp8": "F8_E4M3", "ptpc_fp8": "F8_E4M3", "mxfp4": "U8", "mxfp4_weight_only": "U8"}


def _check_export(folder: Path, scheme: str, spared: list[str]) -> float:
    """Every matrix must be in the scheme's format, but for those that are `spared`. Returns the share that is."""
    missed, counts = [], {True: 0, False: 0}
    for path in sorted(folder.glob("*.safetensors")):
        with safe_open(path, "pt") as file:
            for name in (name for name in file.keys() if not name.endswith(("_scale", "_zero_point"))):  # noqa: SIM118
                stored = file.get_slice(name)
                is_quantized = stored.get_dtype() == _STORED_AS[scheme]
                counts[is_quantized] += math.prod(stored.get_shape()) * (2 if stored.get_dtype() == "U8" else 1)
                is_spared = any(fnmatch(name.removesuffix(".weight"), pattern) for pattern in spared)
                if len(stored.get_shape()) > 1 and not (is_quantized or is_spared):
                    missed.append(name)
    if missed or not counts[True]:
        raise StageError(
            f"AMD Quark left {some(missed) or 'every layer'} unquantized, so the export would not be {scheme}. "
            "To go without quantizing, set quantize.enabled=false."
        )
    return counts[True] / sum(counts.values())


def export_quantized(model: Any, scheme: str, calibration: list[Sequence], folder: Path) -> float:
    """Quantizes, saves, and returns the share of the weights that were quantized.

    Only per-tensor FP8 reads the calibration rows; other schemes scale each input anew.
    """
    quark = import_quark()
    from quark.torch.utils.llm import preprocess_for_quantization

    config = template_for(model.config.model_type).get_config(scheme=scheme)
    tables = (torch.nn.Embedding, torch.nn.Conv1d)
    spared = {f"*.{name.rpartition('.')[2]}" for name, module in model.named_modules() if isinstance(module, tables)}
    spared.update(config.exclude)
    preprocess_for_quantization(model)  # Experts are one tensor, and Quark quantizes only linear layers.
    quantizer = quark.ModelQuantizer(config)
    batches = [torch.tensor([sequence.tokens], device=model.device) for sequence in calibration]
    with torch.no_grad():
        model = quantizer.freeze(quantizer.quantize_model(model, batches if scheme == "fp8" else None))
        quark.export_safetensors(model, folder)
    return _check_export(folder, scheme, sorted(spared))


def load_quantized(folder: Path, execution: Execution, trusted: bool) -> Any:
    """Through Transformers, or for a mixture of experts, whose export Transformers cannot read, through Quark."""
    from accelerate import init_empty_weights

    config = load_config(folder, trusted)
    if not any(getattr(config, key, 0) for key in ("num_experts", "num_local_experts", "n_routed_experts")):
        return load_model(folder, execution, trusted)
    with init_empty_weights(include_buffers=False):
        empty = model_class(config).from_config(config, trust_remote_code=trusted)
    return import_quark().import_model_from_safetensors(empty, str(folder)).to(execution.device).eval()
