"""The compiled kernels behind the interface of the PyTorch ones."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from mindxtrain_assets.model.engine.batch import Batch
from mindxtrain_assets.model.engine.decoding.attention import CachedLayout
from mindxtrain_assets.model.engine.fused.arena import Allocate, fresh
from mindxtrain_assets.model.engine.fused.attention import Attention, Heads
from mindxtrain_assets.model.engine.fused.kernels import Kernels, Norm
from mindxtrain_assets.model.engine.matmul import Linear
from mindxtrain_assets.model.engine.native.build import load_kernels

INT16_FROM = 128


def _argument(value: Tensor | int | float) -> Any:
    if isinstance(value, Tensor):
        assert value.is_contiguous()
        return ctypes.c_void_p(value.data_ptr())
    return ctypes.c_int64(value) if isinstance(value, int) else ctypes.c_float(value)


def _call(name: str, like: Tensor, *arguments: Tensor | int | float) -> None:
    kernel = getattr(load_kernels(), f"{name}_{str(like.dtype).removeprefix('torch.')}")
    kernel(*map(_argument, (torch.get_num_threads(), *arguments)))


def _matmul(name: str, left: Tensor, right: Tensor, out: Tensor | None, add: bool) -> Tensor:
    """Multiplies in float32. Any matrix may be a slice of a wider one, and `right` may be transposed."""
    out = left.new_empty(len(left), right.shape[1]) if out is None else out
    assert left.dtype == right.dtype == out.dtype == torch.float32
    assert (*left.shape, right.shape[1]) == (len(out), len(right), out.shape[1])
    assert all(each.stride(1) == 1 or each.shape[1] == 1 for each in (left, out))
    sizes = (torch.get_num_threads(), *out.shape, len(right), left.stride(0), *right.stride(), out.stride(0), add)
    pointers = (ctypes.c_void_p(each.data_ptr()) for each in (left, right, out))
    getattr(load_kernels(), name)(*map(ctypes.c_int64, sizes), *pointers)
    return out


def native_matmul(left: Tensor, right: Tensor, out: Tensor | None = None, add: bool = False) -> Tensor:
    return _matmul("matmul_float32", left, right, out, add)


def int16_matmul(left: Tensor, right: Tensor, out: Tensor | None = None, add: bool = False) -> Tensor:
    """The adapters' narrow products stay in float32, since rounding would cost more time than it saves."""
    name = "matmul_through_int16" if min(right.shape) >= INT16_FROM else "matmul_float32"
    return _matmul(name, left, right, out, add)


class RoundedWeights:
    """Weights in the form that `int16_matmul` gives them at each call, which is most of a short pass's time."""

    def __init__(self, weight_OI: Tensor) -> None:
        self.shape, size = weight_OI.shape, load_kernels().rounded_words
        size.restype = ctypes.c_int64
        self.words = torch.empty(size(*map(ctypes.c_int64, self.shape)), dtype=torch.int32)
        _call("round_weights", weight_OI, *self.shape, weight_OI, self.words)

    def __call__(self, left: Tensor, out: Tensor | None = None, add: bool = False) -> Tensor:
        out = left.new_empty(len(left), self.shape[0]) if out is None else out
        assert (len(left), *self.shape) == (*out.shape, left.shape[1]) and left.dtype == out.dtype
        _call("matmul_rounded", left, len(left), *self.shape, int(add), left, self.words, out)
        return out


class NativeAttention:
    def __init__(self, batch: Batch, heads: Heads) -> None:
        tokens = len(batch.tokens_T)
        end_T = torch.empty(tokens, dtype=torch.int64)
        laid = 0
        for path, shared in zip(batch.tree.paths, batch.tree.shared, strict=True):
            laid += len(path) - shared
            end_T[path] = laid
        self.heads = heads
        window = min(heads.window or tokens, tokens)
        self.tree = (end_T, batch.depth_T, tokens, window, heads.queries, heads.keys, heads.size, float(heads.scale))

    def forward(self, qkv: Tensor, keep: Allocate) -> tuple[Tensor, Tensor]:
        out_THE = keep(qkv, len(qkv), self.heads.queries, self.heads.size)
        log_sums_TH = torch.empty(out_THE.shape[:2], dtype=torch.float32)
        _call("attend", qkv, *self.tree, qkv, out_THE, log_sums_TH)
        return out_THE, log_sums_TH

    def backward_(self, qkv: Tensor, out_THE: Tensor, dout_THE: Tensor, log_sums: Tensor) -> None:
        _call("attend_backward", qkv, *self.tree, qkv, out_THE, dout_THE, log_sums)


class NativeKernels(Kernels):
    def attention(self, batch: Batch, heads: Heads) -> Attention:
        return NativeAttention(batch, heads)

    def attend_cached(self, layout: CachedLayout, heads: Heads, qkv: Tensor, store: Tensor) -> Tensor:
        out_THE = qkv.new_empty(len(qkv), heads.queries, heads.size)
        shape = (len(layout.runs), heads.window or len(store), heads.queries, heads.keys, heads.size)
        _call("attend_cached", qkv, *layout.flat, *shape, float(heads.scale), qkv, store, out_THE)
        return out_THE

    def frozen(self, weight_OI: Tensor) -> Linear | None:
        is_rounded = self.matmul is int16_matmul and min(weight_OI.shape) >= INT16_FROM
        return RoundedWeights(weight_OI) if is_rounded else None

    def norm(self, norm: Norm, x: Tensor, keep: Allocate = fresh) -> tuple[Tensor, Tensor, Tensor]:
        x = x.contiguous()
        y, unit = torch.empty_like(x), keep(x, *x.shape)
        factor = torch.empty(x.shape[:-1], dtype=torch.float32)
        _call("norm", x, factor.numel(), x.shape[-1], float(norm.epsilon), x, norm.gain, y, unit, factor)
        return y, unit, factor

    def norm_backward(self, norm: Norm, dy: Tensor, unit: Tensor, factor: Tensor, onto: Tensor | None) -> Tensor:
        onto = torch.zeros_like(unit) if onto is None else onto
        _call("norm_backward", dy, factor.numel(), dy.shape[-1], dy.contiguous(), norm.gain, unit, factor, onto)
        return onto

    def rotate_(self, qkv: Tensor, heads: Heads, cos_T1E: Tensor, sin_T1E: Tensor, direction: int) -> None:
        shape = (len(qkv), qkv.stride(0), heads.queries + heads.keys, heads.size // 2)
        _call("rotate", qkv, *shape, float(direction), qkv, cos_T1E, sin_T1E)

    def swiglu(self, gate_up: Tensor) -> Tensor:
        y = gate_up.new_empty(len(gate_up), gate_up.shape[1] // 2)
        _call("swiglu", y, *y.shape, gate_up, y)
        return y

    def swiglu_backward_(self, gate_up: Tensor, dy: Tensor) -> Tensor:
        _call("swiglu_backward", dy, *dy.shape, gate_up, dy)
        return dy
