"""Runs a stage's function."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module

from dagster import ConfigurableResource

from mindxtrain_assets.engine.allocator import return_freed_memory
from mindxtrain_assets.lineage.job import Job, Outcome
from mindxtrain_assets.lineage.stages import STAGES


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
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


class ExecutorResource(ConfigurableResource):
    """Calls each stage in this process. Those that use the model see the recipe's `train.env`."""

    def run(self, job: Job) -> Outcome:
        return self.call(STAGES[job.cause.asset].entry, job)

    def call(self, entry: str, job: Job) -> Outcome:
        module, _, function = entry.partition(":")
        with _environment(job.recipe.train.env if "base_model" in job.cause.inputs else {}):
            outcome: Outcome = getattr(import_module(f"mindxtrain_assets.{module}"), function)(job)
        gc.collect()  # A model is held in reference cycles; the next stage needs its memory.
        return_freed_memory()
        return outcome
