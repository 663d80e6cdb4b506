"""What `doctor` asks of the cluster."""

from pathlib import Path
from tempfile import TemporaryDirectory

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.models import read_model
from mindxtrain_assets.pipeline.job import Log, job_for
from mindxtrain_assets.pipeline.stage import Placement, Stage
from mindxtrain_assets.provenance.artifacts import Artifact
from mindxtrain_assets.provenance.record import CacheKey
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.resources.cluster.api import Api
from mindxtrain_assets.resources.cluster.pods import check_shared, planned_pods
from mindxtrain_assets.resources.cluster.runner import run_in_pod
from mindxtrain_assets.resources.cluster.settings import Cluster
from mindxtrain_assets.selftest.report import Report
from mindxtrain_assets.stages.catalog import stages_of

VERBS = ("create", "get", "list", "delete")
SELFTEST = Stage(
    output=Artifact("selftest", "selftest.json"),
    description="The self-test, under the image, user and volume of a real stage.",
    run="mindxtrain_assets.selftest.suite:as_a_stage",
    placement=Placement.ALL_GPUS,
)


class Checkup:
    def __init__(self, cluster: Cluster, recipe: Recipe, home: Path) -> None:
        self.api = Api(cluster.model_copy(update={"outage_seconds": cluster.poll_seconds}), lambda _: None)
        self.cluster, self.recipe, self.home = cluster, recipe, home

    def _may(self, verb: str, resource: str, namespace: str = "") -> bool:
        asked = {"spec": {"resourceAttributes": {"verb": verb, "resource": resource, "namespace": namespace}}}
        return bool(self.api.ask(self.api.authorization.create_self_subject_access_review, asked)["status"]["allowed"])

    def access(self) -> str:
        if lacking := [verb for verb in VERBS if not self._may(verb, "pods", self.cluster.namespace)]:
            raise InputError(
                f"This account may not {', '.join(lacking)} pods in {self.cluster.namespace}. Apply deploy/."
            )
        return f"may {', '.join(VERBS)} pods in {self.cluster.namespace}"

    def pods(self) -> str:
        check_shared(self.cluster, self.recipe, self.home)
        for pod in (pods := planned_pods(self.cluster, self.recipe, self.home, stages_of(self.recipe).values())):
            self.api.create(pod, dry_run="All")
        return f"the API accepts all {len(pods)}, in a dry run"

    def volume(self) -> str | None:
        cluster, read = self.cluster, self.api.core.read_namespaced_persistent_volume_claim
        if not self._may("get", "persistentvolumeclaims", cluster.namespace):
            return None
        claim = self.api.ask(read, cluster.volume_claim, cluster.namespace, allow=404)
        if (phase := claim["status"]["phase"] if claim else "missing") != "Bound":
            raise InputError(f"The claim {cluster.volume_claim} is {phase.lower()}. It needs a ReadWriteMany volume.")
        return f"{cluster.volume_claim} is bound"

    def nodes(self) -> str | None:
        """None where the account may not see them, as under the role in deploy/."""
        if not self._may("list", "nodes"):
            return None
        selector = ",".join(f"{key}={value}" for key, value in self.cluster.node_selector.items())
        nodes = self.api.ask(self.api.core.list_node, label_selector=selector)["items"]
        gpus = [int(node["status"].get("allocatable", {}).get("amd.com/gpu", 0)) for node in nodes]
        if max(gpus, default=0) < self.recipe.hardware.gpus:
            raise InputError(
                f"No node with {selector or 'any label'} offers {self.recipe.hardware.gpus} amd.com/gpu. "
                "Label the nodes, and install AMD's device plugin."
            )
        return f"{len(gpus)} match, with up to {max(gpus, default=0)} GPUs"

    def selftest(self, log: Log, only: str = "") -> Report:
        key = CacheKey(asset=SELFTEST.name, stage_version=1, settings={"only": only}, inputs={}, external_digests={})
        (self.home / "work").mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".selftest-", dir=self.home / "work") as name:
            job = job_for(SELFTEST, key, self.recipe, work := Path(name), work, work, log)
            run_in_pod(self.cluster, SELFTEST, job, work)
            return read_model(Report, job.output, "self-test report")
