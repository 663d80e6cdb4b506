"""The kubernetes executor, under the role in deploy/."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partialmethod

import pytest
import yaml

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import walk_files
from tests.cluster.control_plane import NODE, ControlPlane, until
from tests.cluster.kubelet import DIGEST, Kubelet
from tests.forked import Forked
from tests.support import REPOSITORY, save_model, sets
from tests.tasks import School

pytestmark = pytest.mark.slow
LEASE_LOST = 75
ON_A_GPU = {"hardware__gpus": 1, "train__backend": "axolotl", "train__precision": "float32"}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    plane = ControlPlane(tmp_path_factory.mktemp("plane"))
    try:
        plane.open()
        yield plane
    finally:
        plane.close()


@pytest.fixture
def kubelet(plane):
    (kubelet := Kubelet(plane)).start()
    yield kubelet
    try:
        until(lambda: not kubelet.pods())
    finally:
        kubelet.close()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    volume = tmp_path_factory.mktemp("vol$(HF_TOKEN)ume")
    return School(volume / "home").open(save_model(volume / "model"))


@pytest.fixture
def words(plane, site, tmp_path):
    def make(name, until="autotune_plan", settings=(), **changes):
        cluster = yaml.safe_load((REPOSITORY / "deploy/settings/cluster.yaml").read_text())
        cluster |= {"kubeconfig": str(plane.as_role), "mount_path": str(site.home.parent), "python": sys.executable}
        cluster |= {
            "env": {"MINDXTRAIN_FORCE_CPU": "1"},
            "poll_seconds": 0.2,
            "image_pull_seconds": 1,
            "lease_seconds": 20,
        }
        (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(cluster | dict(settings)))
        return [
            *site.words(name, "chat", "{kind: lora}", until, **ON_A_GPU | changes),
            "--cluster",
            tmp_path / "cluster.yaml",
        ]

    return make


def training_pod(site, kubelet, name):
    until(lambda: list(site.home.glob(f"cache/resume/{name}/checkpoint/*/step-*")))
    return next(pod for pod in reversed(kubelet.seen) if "checkpoint" in pod)


def test_deploy_is_accepted_and_its_role_allows_little(plane, kubelet):
    assert not plane.applied.stderr and plane.applied.stdout.count("deployment.apps/") == 4
    account = "--as=system:serviceaccount:mindxtrain:mindxtrain-runs"
    asked = ["create pods", "get secrets", "create pods --subresource=exec", "create pods -n default", "list nodes"]
    assert [plane.kubectl("auth", "can-i", *each.split(), account, check=False).returncode for each in asked] == [
        0,
        1,
        1,
        1,
        1,
    ]


def test_a_generation_survives_an_eviction_and_an_outage(plane, kubelet, site, words):
    def disturb():
        kubelet.evict(first := training_pod(site, kubelet, "whole"))
        until(lambda: any("checkpoint" in name and name != first for name in list(kubelet.processes)))
        plane.stop("kube-apiserver")
        plane.start_api()

    changes = {"train__schedule__epochs": 30, "train__save_seconds": 0, "quantize__enabled": True}
    with ThreadPoolExecutor(1) as beside:
        disturbed = beside.submit(disturb)
        result = site(*words("whole", "gate", **changes))
        assert result.json["gate"]["verdict"] and not disturbed.result()
    for said in ("was lost (Eviction", "resuming after step", "does not answer", "API is back", "step 180/180"):
        assert said in result.err
    assert site("receipt", site.run_folder("whole")).code == 0
    assets = read_json(site.run_folder("whole") / "manifest.json")["lineage"]["assets"]
    in_pods = {name: record["summary"]["pod"] for name, record in assets.items() if "pod" in record["summary"]}
    assert list(in_pods) == ["autotune_plan", "checkpoint", "quantized_model", "eval_report", "mei_score"]
    assert {(pod["node"], pod["image_digest"], pod["gpus"]) for pod in in_pods.values()} == {(NODE, DIGEST, 1)}
    assert any("gate" in name for name in kubelet.seen) and assets["checkpoint"]["summary"]["resumed_after_step"] > 0
    assert not [path for path in walk_files(site.home) if b"hush-hush-hush" in path.read_bytes()]

    from mindxtrain_assets.resources.instance import open_instance

    with open_instance(site.home) as instance:
        events = [entry.dagster_event for entry in instance.all_logs(instance.get_runs(limit=1)[0].run_id)]
    steps = [event.engine_event_data.metadata for event in events if event and "rows/s" in (event.message or "")]
    assert steps[-1]["step"].value == 180 and steps[-1]["loss"].value < steps[0]["loss"].value


@pytest.mark.parametrize(
    ("fault", "settings", "code", "expected"),
    [
        (None, {"node_selector": {"accelerator": "other"}, "scheduling_seconds": 3}, 3, "didn't match Pod's node"),
        (None, {"tolerations": [], "scheduling_seconds": 3}, 3, "untolerated taint"),
        (("Pending", {"waiting": {"reason": "ImagePullBackOff", "message": "not found"}}), {}, 1, "cannot pull"),
        (
            ("Failed", {"terminated": {"reason": "OOMKilled", "exitCode": 137}}),
            {},
            3,
            "Raise the cluster file's memory",
        ),
        (None, {"python": "true"}, 3, "exited 0 without leaving autotune_plan.json"),
        (None, {"python": "false"}, 3, "ended with code 1"),
        (None, {"env": {}}, 3, "sees no GPU"),
        (None, {"namespace": "default"}, 1, "forbidden"),
        (None, {"mount_path": "/elsewhere"}, 1, "pods cannot see"),
    ],
)
def test_each_fault_has_its_own_outcome_and_leaves_no_pod(kubelet, site, words, fault, settings, code, expected):
    kubelet.fault = fault
    result = site(*words("faulty", settings=settings, autotune__budget_seconds=11))
    assert (result.code, expected in result.err) == (code, True), result.err
    assert not (site.run_folder("faulty") / "autotune_plan.json").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_gpu_stays_held_once_the_run_is_cancelled_or_killed(kubelet, site, words, number):
    endless = {"train__schedule__epochs": 100, "train__batch__per_device": 1, "train__save_seconds": 1}
    run = Forked(site, *words(number.name, "checkpoint", {"lease_seconds": 6}, **endless))
    with ThreadPoolExecutor(1) as beside:
        beside.submit(run.finish)
        pod = training_pod(site, kubelet, number.name)
        os.kill(run.pid, number)
    code = kubelet.processes[pod].wait(120)
    assert code == LEASE_LOST if number == signal.SIGKILL else code not in (0, LEASE_LOST)
    if number == signal.SIGKILL:
        until(lambda: [each["status"]["phase"] for each in kubelet.pods()] == ["Failed"])
        assert site(*words(number.name, "checkpoint", {"python": "false"}, **endless)).code == 3


def test_doctor_checks_the_cluster(plane, site, words):
    def examine(**settings):
        file = words("any", settings=settings)[-1]
        found = json.loads(
            site("doctor", site.recipe, "--cluster", file, "--json", "--no-pod", "--set=hardware.gpus=1").out
        )
        return [each["result"] for each in found["checks"] if each["check"].startswith("cluster")]

    assert examine() == ["ok", "ok", "ok", "not checked"]
    assert examine(kubeconfig=str(plane.admin)) == ["ok"] * 4
    assert examine(kubeconfig=str(plane.admin), volume_claim="other", node_selector={"a": "b"})[2:] == ["failed"] * 2


def test_doctor_runs_the_selftest_in_a_pod(kubelet, site, words, monkeypatch):
    from mindxtrain_assets.resources.cluster.checkup import Checkup

    monkeypatch.setattr(Checkup, "selftest", partialmethod(Checkup.selftest, only="gradients: tree_dense"))

    def examine(**settings):
        file = words("any", settings=settings)[-1]
        found = json.loads(site("doctor", site.recipe, "--cluster", file, "--json", *sets(**ON_A_GPU)).out)
        return found["checks"][-1]["result"], found["checks"][-1]["detail"]

    assert examine() == ("ok", "4 checks passed in a pod, on cpu")
    assert [pod["spec"]["containers"][0]["resources"]["limits"]["amd.com/gpu"] for pod in kubelet.seen.values()] == [
        "1"
    ]
    result, detail = examine(env={})
    assert result == "failed" and "sees no GPU" in detail and not list(site.home.glob("work/.selftest*"))
