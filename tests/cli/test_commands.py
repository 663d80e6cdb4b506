import json
import shlex
import shutil
import subprocess
import sys

import pytest

from mindxtrain_assets.cli import summary
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_directory
from mindxtrain_assets.core.version import build_version
from mindxtrain_assets.model.encoding.shards import read_shards
from mindxtrain_assets.recipe.load import load_recipe
from tests.support import Program, sets


def test_help_and_version(cli):
    assert cli("--version").out == f"mindxtrain {build_version()}\n"
    for group in ([], ["audit"], ["dataset"], ["mei"]):
        result = cli(*group)
        assert (result.code, "Commands:" in result.out) == (0, True)
    assert cli("run", "--nonsense").code == 2


def test_light_commands_import_nothing_heavy():
    names = "cli.app cli.summary provenance.receipt.verify registry.status registry.audit.forget registry.audit.report"
    modules = ", ".join(f"mindxtrain_assets.{name}" for name in names.split())
    script = f"import sys, {modules}; print(sorted({{'torch', 'dagster', 'transformers'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_init(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("init").code == 0
    assert load_recipe("run.yaml").meta.run_name == "qwen3_8b_sft_lora"
    assert "quickstart" in cli("init", "--list").out.split()
    result = cli("init", "-t", "quikstart")
    assert (result.code, "Did you mean quickstart" in result.err) == (1, True)


def test_dry_runs_touch_nothing_and_claim_nothing(tmp_path):
    cli = Program(tmp_path / "home")
    result = cli("run", "--dry-run", "--json", "--name", "2026-05-16", *sets(data__max_samples=7)).json
    assert (result["generation"], result["recipe"]["data"]["max_samples"]) == ("2026-05-16", 7)
    assert cli("bench", "--dry-run", "-o", tmp_path / "plan.json").code == 0
    plan = read_json(tmp_path / "plan.json")
    assert (plan["measured"], plan["probe_timings"]) == (False, [])
    assert not cli.home.exists()


def test_the_summary_of_a_run(cli, recipe_file, first):
    out = cli("run", recipe_file).out
    for part in (
        "175 read = 48 trained",
        "holdout_json/valid_json",
        "not measured",
        "reference",
        "MEI=",
        "runs/tiny",
    ):
        assert part in out


@pytest.mark.slow
def test_the_1x_commands_one_after_another(cli, recipe_file, first, tmp_path):
    named = sets(meta__run_name="stepwise")
    for command in ("eval", "quantize", "eval-checkpoint"):
        result = cli(command, recipe_file, *named)
        assert (result.code, "no checkpoint" in result.err) == (1, True)

    assert cli("bench", recipe_file, "-o", tmp_path / "plan.json", "--json").json["measured"]
    assert cli("dataset", "prep", recipe_file, "-o", tmp_path / "shards", *named).code == 0
    assert len(list(read_shards(tmp_path / "shards"))) == 48
    flags = ("--plan", tmp_path / "plan.json", "--cpu-percent", 1, "-o", tmp_path / "runs")
    assert cli("train", recipe_file, "--json", *flags, *named).json["execution"]["threads"] == 1
    trained = digest_directory(tmp_path / "runs" / "stepwise" / "checkpoint")

    assert cli("quantize", recipe_file, "--json", *named).json["scheme"] == "ptpc_fp8"
    scores = cli("eval", recipe_file, *named).json
    assert scores["holdout_loss/answer_loss"] == pytest.approx(
        first["eval"]["scores"]["new"]["holdout_loss/answer_loss"], rel=0.01
    )
    spot = cli("eval-checkpoint", recipe_file, "-n", 2, *named).json
    assert list(spot) == ["base_model", "adapter_dir", "n", "base_loss", "adapter_loss", "delta"]
    assert spot["n"] == 2 and spot["delta"] == spot["adapter_loss"] - spot["base_loss"] < 0
    assert cli("eval-checkpoint", recipe_file, "--jsonl", tmp_path / "none.jsonl", *named).code == 2
    assert digest_directory(cli.run_folder("stepwise") / "checkpoint") == trained


@pytest.mark.slow
def test_a_checkpoint_from_elsewhere_is_imported_and_left_as_it_was(cli, recipe_file, first, first_folder, tmp_path):
    checkpoint = shutil.copytree(first_folder / "checkpoint", tmp_path / "old" / "checkpoint")
    result = cli("eval", recipe_file, "-c", checkpoint)
    assert result.json == pytest.approx(first["eval"]["scores"]["new"])
    assert "Its rows are unknown" in result.err
    assert cli("quantize", recipe_file, "-c", checkpoint).code == 0
    assert (tmp_path / "old" / "quantized" / "model.safetensors").exists()
    assert digest_directory(checkpoint) == first["digests"]["checkpoint"]


@pytest.mark.slow
def test_a_1x_plan_is_accepted_and_marked_unmeasured(cli, recipe_file, tmp_path):
    (tmp_path / "plan.json").write_text(json.dumps({"schema_version": "1", "gpu_arch": "gfx942"}))
    result = cli("train", recipe_file, "--plan", tmp_path / "plan.json", *sets(meta__run_name="old-plan"))
    assert (result.code, "is a 1.x plan" in result.err) == (0, True)
    assert not read_json(cli.run_folder("old-plan") / "autotune_plan.json")["measured"]


def test_the_printed_command_verifies_when_pasted(cli, first):
    words = shlex.split(summary.render(first).rpartition("Verify: ")[2])
    assert words[:2] == ["mindxtrain", "receipt"] and cli(*words[1:]).code == 0
