"""Keeps training to its share of the CPU."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from mindxtrain_assets.recipe.train import CpuThrottle


def _set_niceness(level: int) -> list[str]:
    try:
        # On Linux each thread has its own.
        for thread in psutil.Process().threads() if level and sys.platform == "linux" else ():
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, thread.id, level)
        if level:
            os.setpriority(os.PRIO_PROCESS, 0, level)
    except PermissionError:
        return [f"train.cpu_throttle.nice_level: no effect, this user may not set {level}."]
    return []


def _stay_on(cores: set[int]) -> None:
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)


@contextmanager
def throttled(settings: CpuThrottle, threads: int) -> Iterator[list[str]]:
    """Gives notes on what had no effect. The cores are the least busy ones, so two trainings do not share theirs."""
    notes = _set_niceness(settings.nice_level)
    if settings.percent == 100 or not settings.omp_proc_bind or sys.platform != "linux":
        yield notes
        return
    allowed, busy = os.sched_getaffinity(0), dict(enumerate(psutil.cpu_percent(0.1, percpu=True)))
    _stay_on(set(sorted(allowed, key=lambda core: busy.get(core, 0))[:threads]))
    try:
        yield notes
    finally:
        _stay_on(allowed)
