"""Keeps freed memory in the process while a model runs.

glibc returns large blocks to the kernel, so every pack would fault its activations in afresh, page by page.
"""

import ctypes
import gc
import platform
import sys
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    if glibc := _glibc():
        glibc.mallopt(_MMAP_THRESHOLD, 32 << 20)  # The most that glibc allows.
        glibc.mallopt(_TRIM_THRESHOLD, -1)


def return_freed_memory() -> None:
    if glibc := _glibc():
        glibc.malloc_trim(0)


def free_gpu_memory() -> None:
    """Frees the GPU for another process. A model is held in reference cycles, and PyTorch keeps what it freed."""
    gc.collect()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
