"""Reads a GGUF file back, with another reader than its writer's, and holds it against the model."""

from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType, quant_shape_to_byte_shape, quants
from transformers.integrations.gguf.reader import GgufHeader

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.release.gguf.tensors import tensors_of

# The most that rounding to each type moves a tensor, as a share of its length.
_MOST_ERROR = {"F32": 0.0, "F16": 0.002, "BF16": 0.004, "Q8_0": 0.025}


def worst_error(path: Path, model: Any) -> float:
    """Raises if a tensor is missing, or is further from the model's than rounding explains."""
    header, worst = GgufHeader.from_file(str(path)), 0.0
    stored = {info.name: info for info in header.tensors}
    for name, tensor in tensors_of(model):
        if not (info := stored.get(name)) or info.shape != tuple(tensor.shape):
            raise StageError(f"The GGUF lacks {name}, or has it in another shape.")
        kind, meant = GGMLQuantizationType(info.ggml_type), tensor.float().numpy()
        data = np.fromfile(path, np.uint8, info.nbytes, offset=header.data_start + info.offset)
        found = quants.dequantize(data.reshape(quant_shape_to_byte_shape(info.shape, kind)), kind)
        error = float(np.linalg.norm(found - meant) / (np.linalg.norm(meant) or 1))
        if not error <= _MOST_ERROR[kind.name]:
            raise StageError(f"In the GGUF, {name} is {error:.1%} off the checkpoint's. Choose the GGUF type f32.")
        worst = max(worst, error)
    return worst
