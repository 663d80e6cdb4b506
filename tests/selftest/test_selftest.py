import json
import subprocess
import sys

import pytest

from tests.model.engine.varlen_stand_in import varlen_attn

WITHOUT_THE_GRAPH = """
import sys
sys.modules.update(dict.fromkeys(["dagster", "dagster_dbt", "dagster_pipes", "dbt", "duckdb"]))
from mindxtrain_assets.cli.app import main
main(["selftest", "--device", "cpu", "--json"])
"""


@pytest.mark.slow
def test_every_check_passes_on_the_cpu_without_dagster_dbt_or_the_hub(cli):
    command, offline = [sys.executable, "-c", WITHOUT_THE_GRAPH], cli.environment | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["passed"], report["device"], "energy" in report["not_applicable"]) == (True, "cpu", True)
    kinds = {"gradients", "decoding", "probe", "method", "save and resume", "sharding", "quantization"}
    assert {check["name"].partition(":")[0] for check in report["checks"]} == kinds


def test_rows_that_see_each_other_fail_it_even_in_bfloat16(cli, monkeypatch):
    from mindxtrain_assets.model.engine import attention, trees

    class Leaky(attention.Dense):
        def __init__(self, batch):
            super().__init__(batch)
            self.related_TT.fill_(True)

    monkeypatch.setitem(trees._LAYOUTS, "tree_dense", Leaky)
    result = cli("selftest", "--only", "tree_dense, bfloat16", "--json")
    report = json.loads(result.out)
    assert (result.code, report["passed"]) == (3, False)
    assert [(check["ran"], check["passed"]) for check in report["checks"]] == [(True, False)] * 2


def test_a_check_that_cannot_run_is_no_pass(cli, monkeypatch):
    monkeypatch.setattr("mindxtrain_assets.selftest.training.has", lambda _: False)
    result = cli("selftest", "--only", "qlora", "--json")
    (check,) = json.loads(result.out)["checks"]
    assert (result.code, check["passed"], check["ran"]) == (3, False, False) and "bitsandbytes" in check["detail"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (("--device", "cuda:99"), "PyTorch sees"),
        (("--device", "mi300x"), "is no device"),
        (("--only", "?"), "no check"),
    ],
)
def test_a_wrong_option_is_named(cli, words, expected):
    result = cli("selftest", *words)
    assert (result.code, expected in result.err) == (1, True)


@pytest.mark.parametrize("whole_model", [False, True])
def test_the_gpu_kernel_gets_what_pytorch_2_11_takes(tmp_path, monkeypatch, whole_model):
    """That is one half-precision dtype, and as many key heads as query heads."""
    import torch

    from mindxtrain_assets.selftest import engine
    from mindxtrain_assets.selftest.workbench import Workbench

    given = set()

    def kernel(q, k, v, *layout, scale, window_size):
        given.update((each.dtype, each.shape[1]) for each in (q, k, v))
        return varlen_attn(q, k, v, *layout, scale=scale, window_size=window_size, enable_gqa=True).to(q.dtype)

    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", kernel)
    engine.gradients(Workbench("cpu", tmp_path), whole_model, attention_path="tree_varlen", dtype="bfloat16")
    assert given == {(torch.bfloat16, 4)}
