"""What this machine is, read from the machine and never from the recipe."""

import os
import platform
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.version import build_version

_SIMD = ("amx_bf16", "avx512_bf16", "avx512_vnni", "avx512f", "avx_vnni", "avx2", "sve", "bf16", "asimd")
_LIBRARIES = (
    "torch", "transformers", "tokenizers", "trl", "peft", "amd-quark", "lm-eval", "dbt-core",
    "duckdb", "dagster",
)  # fmt: skip


class Machine(Frozen):
    cpu: str
    cores: int
    simd: tuple[str, ...]
    memory_gb: float
    os: str
    gpus: tuple[str, ...] = ()
    gpu_arch: str = ""
    rocm_version: str = ""

    @property
    def traits(self) -> dict[str, Any]:
        """What decides speed and rounding. A machine with the same traits counts as the same machine."""
        return self.model_dump(mode="json", exclude={"os", "memory_gb"})


def _cpuinfo() -> dict[str, str]:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _cgroup_limit(name: str) -> list[int]:
    """The numbers of a cgroup v2 limit; none where there is no limit."""
    path = Path("/sys/fs/cgroup", name)
    words = path.read_text().split() if path.exists() else []
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quota = _cgroup_limit("cpu.max")
    return max(1, min(cores, quota[0] // quota[1])) if quota else cores


def usable_threads(cores: int) -> int:
    """At most OMP_NUM_THREADS, which may list a number for each level of nesting."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores


def _has_gpu_driver() -> bool:
    """Spares a machine without one the seconds that importing torch takes."""
    return any(Path("/dev", name).exists() for name in ("kfd", "nvidiactl", "dxg"))


@cache
def this_machine() -> Machine:
    info = _cpuinfo()
    flags = info.get("flags", info.get("Features", "")).split()
    machine = Machine(
        cpu=info.get("model name") or platform.processor() or platform.machine(),
        cores=usable_cores(),
        simd=tuple(flag for flag in _SIMD if flag in flags),
        memory_gb=round(min([psutil.virtual_memory().total, *_cgroup_limit("memory.max")]) / 1e9, 1),
        os=f"{platform.system()} {platform.release()} {platform.machine()}",
    )
    if not _has_gpu_driver():
        return machine
    import torch

    cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    if not cards:
        return machine
    arch = cards[0].gcnArchName.split(":")[0] if torch.version.hip else f"sm_{cards[0].major}{cards[0].minor}"
    gpus = tuple(card.name for card in cards)
    return machine.model_copy(update={"gpus": gpus, "gpu_arch": arch, "rocm_version": torch.version.hip or ""})


@cache
def library_versions() -> dict[str, str]:
    """The libraries that shape an artifact. A machine that only trains may lack some."""
    own = {"python": platform.python_version(), "mindxtrain": build_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            own[name] = metadata.version(name)
    return own


@cache
def all_package_versions() -> dict[str, str]:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    return dict(sorted((installed | {"mindxtrain": build_version()}).items()))


def peak_memory_bytes() -> int:
    """This process's highest resident size. On Linux, getrusage would count the parent's too."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
