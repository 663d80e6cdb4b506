"""Tries the optional kernels ahead of any timing, and takes those that fail off the list."""

from dataclasses import replace

import torch

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.model.engine.architectures import Traits
from mindxtrain_assets.model.engine.choices import Choices
from mindxtrain_assets.model.engine.native.build import load_kernels
from mindxtrain_assets.model.engine.native.kernels import int16_matmul
from mindxtrain_assets.model.engine.rocm import has_ck_attention, select_libraries
from mindxtrain_assets.model.engine.varlen import why_varlen_fails


def _without(choices: Choices, path: str, why: str) -> Choices:
    paths = tuple(other for other in choices.attention_paths if other != path)
    return replace(choices, attention_paths=paths, notes=(*choices.notes, f"{path} is not used: {why}"))


def _int16_agrees() -> bool:
    """Each instruction set has its own code for it, and tests can run only those of their own CPU."""
    left, right = torch.randn(2, 200, 700, generator=torch.Generator().manual_seed(0))
    exact = left @ right.T
    return bool((int16_matmul(left, right.T) - exact).norm() < 1e-3 * exact.norm())


def usable(choices: Choices, traits: Traits) -> Choices:
    if "tree_native" in choices.attention_paths:
        try:
            load_kernels()
        except StageError as error:
            choices = _without(choices, "tree_native", str(error))
    if choices.allows_int16 and "tree_native" in choices.attention_paths and not _int16_agrees():
        note = "int16 matmuls are not used: their results differ from float32's on this CPU."
        choices = replace(choices, allows_int16=False, notes=(*choices.notes, note))
    if "ck" in choices.rocm_attention and not has_ck_attention():
        note = "This PyTorch build has no CK attention, so only triton is used."
        choices = replace(choices, rocm_attention=("triton",), notes=(*choices.notes, note))
    if "tree_varlen" in choices.attention_paths:
        for library in choices.rocm_attention:
            select_libraries(choices.start.model_copy(update={"rocm_attention": library}))
            if why := why_varlen_fails(choices.start.device, traits.head_size):
                return _without(choices, "tree_varlen", why)
    return choices
