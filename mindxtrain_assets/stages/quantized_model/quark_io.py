"""AMD Quark: quantize and export."""

from pathlib import Path
from typing import Any

import torch

from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.stages.quantized_model.schemes import import_quark


def export_quantized(model: Any, scheme: str, calibration: list[Sequence], folder: Path) -> None:
    """Quantizes and saves. Only per-tensor FP8 reads the calibration rows; other schemes scale each input anew."""
    quark = import_quark()
    quantizer = quark.ModelQuantizer(quark.LLMTemplate.get(model.config.model_type).get_config(scheme=scheme))
    batches = [torch.tensor([sequence.tokens], device=model.device) for sequence in calibration]
    with torch.no_grad():
        model = quantizer.freeze(quantizer.quantize_model(model, batches if scheme == "fp8" else None))
        quark.export_safetensors(model, folder)
