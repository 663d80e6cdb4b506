"""Where the stages run, as a resource: in this process, or in pods."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from dagster import ConfigurableResource, EnvVar
from pydantic import Field

from mindxtrain_assets.pipeline.executor import CLUSTER_VARIABLE, Executor, TrainingSlots
from mindxtrain_assets.pipeline.job import Job, Log, Outcome
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.resources.cluster.pods import check_shared, planned_pods
from mindxtrain_assets.resources.cluster.settings import Cluster, read_cluster


@dataclass(frozen=True)
class PodExecutor(Executor):
    """Runs each stage that needs a GPU in a pod, and the others here."""

    cluster: Cluster
    uses_pods = True

    def machine_digests(self, recipe: Recipe) -> dict[str, str]:
        return {"the machine": self.cluster.placement}

    def preflight(self, stages: list[Stage], recipe: Recipe, run: RunFolder, log: Log) -> None:
        from mindxtrain_assets.resources.cluster.api import Api

        if pods := planned_pods(self.cluster, recipe, run.home, stages):
            check_shared(self.cluster, recipe, run.home)
            Api(self.cluster, log).create(pods[0], dry_run="All")

    def _run(self, stage: Stage, job: Job[Any], run: RunFolder) -> Outcome:
        from mindxtrain_assets.resources.cluster.runner import run_in_pod

        if not stage.needs_a_gpu(job.whole_recipe):
            return super()._run(stage, job, run)
        check_shared(self.cluster, job.whole_recipe, job.scratch, job.base_folder)
        return run_in_pod(self.cluster, stage, job, run.path)


class ExecutorResource(ConfigurableResource):
    """Where the stages that need a GPU run. All others run here."""

    cluster_file: str | None = Field(default=None, description="The cluster's settings. Without them, all runs here.")

    @classmethod
    def from_environment(cls, cluster_file: Path | None = None) -> Self:
        if cluster_file:
            return cls(cluster_file=str(cluster_file.expanduser().absolute()))
        return cls(cluster_file=EnvVar(CLUSTER_VARIABLE)) if os.environ.get(CLUSTER_VARIABLE) else cls()

    def cluster(self) -> Cluster | None:
        """Dagster resolves an EnvVar for a run; `doctor` and `reproduce` are none."""
        given = self.cluster_file.get_value() if isinstance(self.cluster_file, EnvVar) else self.cluster_file
        return read_cluster(Path(given).expanduser().absolute()) if given else None

    def executor(self, slots: TrainingSlots) -> Executor:
        return PodExecutor(slots, cluster) if (cluster := self.cluster()) else Executor(slots)
