"""Writes a GGUF file, one tensor at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from gguf import GGML_QUANT_VERSION, GGMLQuantizationType, GGUFWriter, LlamaFileType, quant_shape_to_byte_shape, quants
from torch import Tensor

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.release.gguf import GgufType
from mindxtrain_assets.release.gguf.architectures import architecture_of, settings_of
from mindxtrain_assets.release.gguf.tensors import tensors_of
from mindxtrain_assets.release.gguf.vocabulary import Vocabulary

_FILE_TYPES = {
    "f32": LlamaFileType.ALL_F32,
    "f16": LlamaFileType.MOSTLY_F16,
    "bf16": LlamaFileType.MOSTLY_BF16,
    "q8_0": LlamaFileType.MOSTLY_Q8_0,
}
_Q8_BLOCK = 32


def _type_of(name: str, tensor: Tensor, wanted: GgufType) -> GGMLQuantizationType:
    """llama.cpp takes norms, biases, routers and convolutions in float32 only."""
    if tensor.ndim == 1 or "ffn_gate_inp" in name or "ssm_conv1d" in name:
        return GGMLQuantizationType.F32
    return GGMLQuantizationType["F16" if wanted == "q8_0" and tensor.shape[-1] % _Q8_BLOCK else wanted.upper()]


def _encoded(name: str, tensor: Tensor, kind: GGMLQuantizationType) -> Any:
    most = torch.finfo(torch.float16 if kind == GGMLQuantizationType.F16 else torch.float32).max
    if not float(tensor.abs().max()) <= most:
        raise InputError(f"{name} has values that {kind.name.lower()} cannot hold. Choose the GGUF type bf16.")
    return quants.quantize(tensor.float().contiguous().numpy(), kind)


def write_gguf(path: Path, name: str, model: Any, vocabulary: Vocabulary, wanted: GgufType) -> None:
    writer = GGUFWriter(path, architecture := architecture_of(model.config.model_type))
    writer.add_name(name)
    writer.add_file_type(_FILE_TYPES[wanted])
    writer.add_quantization_version(GGML_QUANT_VERSION)
    adders: dict[type, Any] = {int: writer.add_uint32, float: writer.add_float32, str: writer.add_string}
    for key, value in settings_of(model.config).items():
        adders.get(type(value), writer.add_array)(f"{architecture}.{key}", value)
    vocabulary.write(writer)
    for each, tensor in tensors_of(model):
        kind = _type_of(each, tensor, wanted)
        size = int(np.prod(quant_shape_to_byte_shape(tensor.shape, kind)))
        writer.add_tensor_info(each, tuple(tensor.shape), np.dtype(np.float32), size, kind)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for each, tensor in tensors_of(model):
            writer.write_tensor_data(_encoded(each, tensor, _type_of(each, tensor, wanted)))
    finally:
        writer.close()
