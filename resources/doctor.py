"""Everything that could stop a run hours in, checked in minutes."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple

from mindxtrain_assets.core.errors import InputError, MindxtrainError, describe_os_error, first_line
from mindxtrain_assets.core.machine import library_versions, this_machine
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.data.gather import check_source
from mindxtrain_assets.data.sources import data_root, find_files, refuse_future
from mindxtrain_assets.metrics.harness import load_tasks
from mindxtrain_assets.model.engine.choices import device_for
from mindxtrain_assets.pipeline import readiness
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.provenance.signing.keys import key_path, own_signer
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.recipe.applicability import refuse_unsupported
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.resources.cluster.checkup import Checkup
from mindxtrain_assets.resources.cluster.settings import Cluster

SPARE_BYTES = 1e9


class Diagnosis(NamedTuple):
    check: str
    result: Literal["ok", "warning", "failed", "not checked"]
    detail: str


class Caution(Exception):
    """A run would work, and not as well as it might."""


class Doctor:
    """Each check returns what it found, or None if it could not look."""

    def __init__(self, recipe: Recipe, home: Path, cluster: Cluster | None) -> None:
        self.recipe, self.home, self.cluster = recipe, home, cluster
        self.weights: tuple[int, bool] | None = None

    def install(self) -> str:
        try:
            from peft import LoraConfig  # noqa: F401
            from trl import SFTTrainer  # noqa: F401
        except Exception as error:  # A mismatched PyTorch fails in many ways.
            raise InputError(f"TRL does not load: {first_line(error)}. Install with -c requirements.txt.") from None
        versions = ", ".join(f"{name} {library_versions()[name]}" for name in ("mindxtrain", "python", "torch", "trl"))
        if not self.cluster and not shutil.which("c++"):
            fault = InputError if self.recipe.quantize.active else Caution
            raise fault(f"{versions}; no C++ compiler, which Quark and the fast CPU path need. Install g++.")
        return versions

    def settings(self) -> str:
        refuse_unsupported(self.recipe)
        readiness.check_rewards(self.recipe)
        return f"{self.recipe.train.method.kind} on {self.recipe.model.name}"

    def gpu(self) -> str | None:
        if self.cluster:
            return None
        readiness.check_trains_here(self.recipe)
        readiness.check_evaluates_here(self.recipe)
        machine = this_machine()
        if (device := device_for(self.recipe, machine)) == "cpu":
            if self.recipe.hardware.gpus and self.recipe.train.backend != "trl_cpu":
                raise Caution("PyTorch sees no GPU, so the CPU would train. Install a CUDA or ROCm build of it.")
            return f"none is asked for; {machine.cores} cores and {machine.memory_gb} GB"
        import torch

        try:
            (torch.ones(64, 64, device=device) @ torch.ones(64, 64, device=device)).sum().item()
        except RuntimeError as error:
            raise InputError(
                f"{device} cannot multiply: {first_line(error)}. Check driver and PyTorch build."
            ) from None
        return f"{len(machine.gpus)} × {machine.gpus[0]} ({machine.gpu_arch})"

    def model(self) -> str:
        self.weights = size, is_here = Hub().weight_bytes(self.recipe.model)
        if self.recipe.model.trust_remote_code and is_here:
            from mindxtrain_assets.model.engine.loading import check_own_code

            check_own_code(Hub().folder(self.recipe.model, self.recipe.model.revision))
        return f"{size / 1e9:.2f} GB of weights, {'already here' if is_here else 'which the Hub will serve'}"

    def memory(self) -> str | None:
        memory, notes = readiness.memory_needed(self.recipe)
        if memory and notes:
            raise Caution(f"about {memory['gb_per_gpu']} GB a device. {notes[0]}")
        return f"about {memory['gb_per_gpu']} GB a device, by estimate" if memory else None

    def data(self) -> str:
        data = self.recipe.data
        check_source(data)
        if data.source == "hf":
            from mindxtrain_assets.data.hub_datasets import resolve_commit

            return f"{data.hf_id} at {resolve_commit(data) or 'a folder'}"
        if not data.is_on_disk:
            return f"{data.source}; nothing was fetched"
        files = find_files(data, data_root(data))
        refuse_future(file.name for file in files)
        return f"{len(files)} files"

    def benchmarks(self) -> str:
        harness = self.recipe.eval.harness
        return f"{len(load_tasks(harness)['tasks'])} tasks load" if harness.tasks else "none is named"

    def disk(self) -> str:
        """A whole model is saved twice over with its optimizer, each in float32, while a new save replaces the old."""
        there = next(folder for folder in (self.home, *self.home.parents) if folder.exists())
        tempfile.TemporaryFile(dir=there).close()
        size, is_here = self.weights or (0, True)
        copies = (
            (not is_here) + 1 + self.recipe.quantize.active + (0 if self.recipe.train.method.trained_adapter else 12)
        )
        free, needed = shutil.disk_usage(there).free, copies * size + SPARE_BYTES
        found = f"{free / 1e9:.0f} GB free in {there}, and a run needs about {needed / 1e9:.0f} GB beside its data"
        if free < needed:
            raise InputError(f"{found}. Run `mindxtrain gc`, or move MINDXTRAIN_HOME.")
        return found

    def signing(self) -> str:
        if not key_path().exists():
            raise Caution(f"{key_path()} will be made by the first run. Back it up then.")
        own_signer(self.home)
        return f"{key_path()}; the ledger has {len(list(Ledger(self.home).entries()))} entries"

    @cached_property
    def _checkup(self) -> Checkup:
        assert self.cluster
        return Checkup(self.cluster, self.recipe, self.home)

    def _selftest(self, log: Log) -> str:
        report = self._checkup.selftest(log)
        if failed := [str(check) for check in report.checks if check.ran and not check.passed]:
            raise InputError("\n".join(failed))
        if not report.passed:
            raise Caution("\n".join(str(check) for check in report.checks if not check.ran))
        return f"{len(report.checks)} checks passed in a pod, on {report.device}"

    def examine(self, log: Log | None, **more: Callable[[], str | None]) -> Iterator[Diagnosis]:
        """`log` takes the self-test's progress; without it no pod is started. `more` are checks of the layers above."""
        names = ("install", "settings", "gpu", "model", "memory", "data", "benchmarks", "disk", "signing")
        yield from (_diagnose(name, getattr(self, name)) for name in names)
        yield from (_diagnose(name, check) for name, check in more.items())
        if not self.cluster:
            return
        asked = ("access", "pods", "volume", "nodes")
        yield from (found := [_diagnose(f"cluster {name}", partial(self._ask_cluster, name)) for name in asked])
        if log and all(each.result != "failed" for each in found):
            yield _diagnose("selftest", partial(self._selftest, log))
        else:
            yield Diagnosis("selftest", "not checked", "no pod was started")

    def _ask_cluster(self, name: str) -> str | None:
        found: str | None = getattr(self._checkup, name)()
        return found


def _diagnose(name: str, check: Callable[[], str | None]) -> Diagnosis:
    try:
        found = check()
    except Caution as caution:
        return Diagnosis(name, "warning", redact(str(caution)))
    except (MindxtrainError, OSError) as error:
        return Diagnosis(name, "failed", redact(describe_os_error(error) if isinstance(error, OSError) else str(error)))
    return Diagnosis(name, "ok", redact(found)) if found else Diagnosis(name, "not checked", "cannot be seen from here")
