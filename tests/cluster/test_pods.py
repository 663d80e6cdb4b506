import pytest

from mindxtrain_assets.resources.cluster.pod_state import state_of
from tests.support import REPOSITORY, Program

CLUSTER = REPOSITORY / "deploy" / "settings" / "cluster.yaml"


def test_a_dry_run_prints_the_pods_and_touches_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hush-hush-hush")
    result = Program(tmp_path / "home")("run", "qwen3_32b_dpo", "--cluster", CLUSTER, "--dry-run", "--json")
    specs = {pod["metadata"]["annotations"]["mindxtrain/asset"]: pod["spec"] for pod in result.json["pods"]}
    gpus = {asset: spec["containers"][0]["resources"]["limits"]["amd.com/gpu"] for asset, spec in specs.items()}
    assert gpus == dict.fromkeys(["autotune_plan", "quantized_model", "eval_report", "mei_score", "gate"], "1") | {
        "checkpoint": "8"
    }
    spec = specs["checkpoint"]
    env = {each["name"]: each.get("value") or each["valueFrom"] for each in spec["containers"][0]["env"]}
    assert env.pop("HF_TOKEN")["secretKeyRef"]["name"] == "mindxtrain-hub" and "hush" not in result.out
    assert (len(env), env["GPU_MAX_HW_QUEUES"], env["NCCL_MIN_NCHANNELS"]) == (8, "1", "112")
    assert spec["nodeSelector"] == {"accelerator": "mi300x"} and spec["tolerations"][0]["key"] == "amd.com/gpu"
    assert spec["volumes"][1]["emptyDir"] == {"medium": "Memory", "sizeLimit": "128Gi"}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("imgae: x", "cluster.yaml:12: imgae: unknown key. Did you mean image?"),
        ("env: {MY_TOKEN: abc}", "like a secret"),
    ],
)
def test_a_mistake_in_the_cluster_file_is_named(cli, tmp_path, more, expected):
    (tmp_path / "cluster.yaml").write_text(f"{CLUSTER.read_text()}{more}\n")
    result = cli("run", "--cluster", tmp_path / "cluster.yaml", "--dry-run")
    assert (result.code, expected in result.err) == (1, True), result.err


@pytest.mark.parametrize("reason", ["Evicted", "Terminated", "UnexpectedAdmissionError"])
def test_a_pod_that_its_node_gave_up_is_lost(reason):
    assert state_of({"metadata": {}, "spec": {}, "status": {"phase": "Failed", "reason": reason}}) == (
        "lost",
        reason,
        None,
    )


def test_semantic_deduplication_gets_a_gpu(tmp_path):
    pods = Program(tmp_path)("run", "qwen3_8b_sft_lora", "--cluster", CLUSTER, "--dry-run", "--json").json["pods"]
    assert pods[0]["metadata"]["annotations"]["mindxtrain/asset"] == "curation"
