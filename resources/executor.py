"""Runs a stage's function: in this process, or in a pod."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal, Self

from dagster import ConfigurableResource, build_op_context
from pydantic import Field

from mindxtrain_assets.model.engine.allocator import return_freed_memory
from mindxtrain_assets.pipeline import remote
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.stages import STAGES
from mindxtrain_assets.resources.cluster.pods import check_shared, needs_a_pod
from mindxtrain_assets.resources.cluster.settings import VARIABLE, Cluster, read_cluster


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
    """Where the stages that need a GPU run. All others run here. Those that use the model see `train.env`."""

    mode: Literal["local", "kubernetes"] = "local"
    cluster_file: str = Field(default="", description="In kubernetes mode: the cluster's settings.")

    @classmethod
    def from_environment(cls, cluster_file: Path | None = None) -> Self:
        given = cluster_file or os.environ.get(VARIABLE)
        return cls(mode="kubernetes", cluster_file=str(Path(given).expanduser().absolute())) if given else cls()

    def cluster(self) -> Cluster | None:
        return read_cluster(Path(self.cluster_file)) if self.mode == "kubernetes" else None

    def run(self, job: Job, context: Any = None) -> Outcome:
        return self.call(STAGES[job.cause.asset].entry, job, context)

    def call(self, entry: str, job: Job, context: Any = None) -> Outcome:
        """`context` is that of the Dagster step, if there is one."""
        if needs_a_pod(job.cause.asset, job.recipe) and (cluster := self.cluster()):
            from mindxtrain_assets.resources.cluster.runner import run_in_pod

            check_shared(cluster, job.recipe, job.scratch, job.model_dir)
            with nullcontext(context) if context else build_op_context() as given:
                return run_in_pod(cluster, entry, job, given)
        with _environment(job.recipe.train.env if "base_model" in job.cause.inputs else {}):
            outcome = remote.call(entry, job)
        if "base_model" in job.cause.inputs:
            gc.collect()  # A model is held in reference cycles; the next stage needs its memory.
        return_freed_memory()
        return outcome
