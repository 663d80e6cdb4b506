"""Runs a stage's function on this machine, within the limit on how many train at once."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import Timeout

from mindxtrain_assets.core.collector import collected_afterwards
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.home import is_writable, lock_in
from mindxtrain_assets.core.machine import this_machine, usable_threads
from mindxtrain_assets.model.engine.allocator import return_freed_memory
from mindxtrain_assets.model.engine.choices import device_for
from mindxtrain_assets.pipeline.failure_logs import keeping_logs
from mindxtrain_assets.pipeline.job import Job, Log, Outcome
from mindxtrain_assets.pipeline.own_process import run_apart
from mindxtrain_assets.pipeline.remote import call
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.recipe.schema import Recipe

CLUSTER_VARIABLE = "MINDXTRAIN_CLUSTER"
"""Names a cluster file. With it, pods take the place of this executor."""
_POLL_SECONDS = 0.5


@contextmanager
def with_environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@dataclass(frozen=True)
class TrainingSlots:
    """The limit, as file locks in a home. They hold across processes, and a process that dies frees its own."""

    home: Path
    count: int

    @contextmanager
    def one(self, log: Log) -> Iterator[None]:
        if not is_writable(self.home):  # An auditor's copy.
            yield
            return
        locks, has_waited = [lock_in(self.home, f".training-{number}") for number in range(self.count)], False
        while True:
            for lock in locks:
                try:
                    held = lock.acquire(timeout=0)
                except Timeout:
                    continue
                with held:
                    yield
                return
            if not has_waited:
                log(f"waiting for another generation, as {self.count} may train at once")
            has_waited = True
            time.sleep(_POLL_SECONDS)


@dataclass(frozen=True)
class Executor:
    """Runs every stage here. `resources.executor` has one that sends some to pods."""

    slots: TrainingSlots
    uses_pods = False

    def machine_digests(self, recipe: Recipe) -> dict[str, str]:
        """Of the machine that would train."""
        machine = this_machine()
        digests = {"the machine": digest_json([machine.traits, device_for(recipe, machine)])}
        if (threads := usable_threads(machine.cores)) < machine.cores:
            digests["OMP_NUM_THREADS"] = digest_json(threads)
        return digests

    def preflight(self, stages: list[Stage], recipe: Recipe, run: RunFolder, log: Log) -> None:
        """Raises if these stages could not be started."""

    def run(self, stage: Stage, job: Job[Any], run: RunFolder) -> Outcome:
        with self.slots.one(job.log) if stage.needs_a_gpu(job.whole_recipe) else nullcontext(), keeping_logs(job, run):
            return self._run(stage, job, run)

    def _run(self, stage: Stage, job: Job[Any], run: RunFolder) -> Outcome:
        if stage.needs_a_gpu(recipe := job.whole_recipe) and device_for(recipe, this_machine()) != "cpu":
            # A GPU's runtime reads its variables once, as it starts, and here it has started already.
            return run_apart(stage.run, job, recipe.train.env)
        with (
            with_environment(recipe.train.env if stage.uses_model else {}),
            collected_afterwards() if stage.uses_model else nullcontext(),  # The next stage needs the model's memory.
        ):
            outcome = call(stage.run, job)
        return_freed_memory()
        return outcome
