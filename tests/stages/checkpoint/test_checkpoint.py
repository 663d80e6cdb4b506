import json

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoTokenizer

from mindxtrain_assets.core.files import read_json, read_jsonl
from tests.support import save_model, sets


def summary(folder):
    return read_json(folder / "lineage" / "checkpoint.json")["summary"]


def train(cli, recipe_file, name, *more, **changes):
    return cli("train", recipe_file, "--json", *more, *sets(meta__run_name=name, **changes))


def test_stock_peft_loads_it_and_finds_the_reported_loss(first_folder):
    model = AutoPeftModelForCausalLM.from_pretrained(first_folder / "checkpoint")
    tokenizer = AutoTokenizer.from_pretrained(first_folder / "checkpoint")
    sample = next(read_jsonl(first_folder / "eval" / "samples.jsonl"))
    prompt = tokenizer.apply_chat_template(sample["messages"], add_generation_prompt=True)["input_ids"]
    total = 0
    for reference in sample["references"]:
        answer = [*tokenizer(reference)["input_ids"], tokenizer.eos_token_id]
        labels = torch.tensor([[-100] * len(prompt) + answer])
        total += model(input_ids=torch.tensor([prompt + answer]), labels=labels).loss.item() * len(answer)
    assert total == pytest.approx(sample["new"]["loss"], rel=1e-4)
    assert sample["new"]["loss"] < sample["base"]["loss"]


def test_training_obeys_the_probed_plan(first_folder):
    plan = read_json(first_folder / "autotune_plan.json")
    assert plan["measured"] and all(timing["median_ms"] > 0 for timing in plan["probe_timings"])
    assert summary(first_folder)["execution"] == plan["execution"]


@pytest.mark.slow
def test_every_path_gives_the_same_loss_curve(cli, recipe_file, first_folder, tmp_path):
    plan = read_json(first_folder / "autotune_plan.json")
    plan["execution"] |= {"attention_path": "isolated", "threads": 1}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    result = train(cli, recipe_file, "isolated", "--plan", tmp_path / "plan.json")
    assert result.json["execution"] == plan["execution"]
    expected = [point["loss"] for point in summary(first_folder)["curve"]]
    assert [point["loss"] for point in result.json["curve"]] == pytest.approx(expected, rel=1e-3)
    assert "step 12/12" in result.err and " left" in result.err


@pytest.mark.slow
def test_the_same_inputs_train_the_same_bytes(cli, recipe_file, first_folder, first):
    """The logging interval is part of the cause, so this trains anew."""
    assert len(train(cli, recipe_file, "again", train__logging_steps=5).json["curve"]) == 3
    assert (
        read_json(cli.run_folder("again") / "lineage" / "checkpoint.json")["digest"] == first["digests"]["checkpoint"]
    )


def test_weights_that_did_not_move_fail_the_run(cli, recipe_file):
    changes = {
        "train__batch__per_device": 64,
        "train__schedule__epochs": 1,
        "train__schedule__warmup_ratio": 1,
    }
    result = train(cli, recipe_file, "still", autotune__enabled=False, **changes)
    assert (result.code, "did not move" in result.err) == (3, True)
    assert not (cli.run_folder("still") / "checkpoint").exists()


def test_a_nan_loss_fails_the_run(cli, recipe_file):
    result = train(cli, recipe_file, "nan", train__optimizer__lr=1e30)
    assert (result.code, "loss is nan" in result.err) == (3, True)
    assert not (cli.run_folder("nan") / "checkpoint").exists()


@pytest.mark.parametrize(
    ("schedule", "optimizer", "last_rate"),
    [("constant", "adafactor", 1), ("linear", "adamw_torch", 1 / 9), ("wsd", "adamw_torch_fused", 0.5)],
)
@pytest.mark.slow
def test_schedules_and_optimizers_take_effect(cli, recipe_file, schedule, optimizer, last_rate):
    changes = {"train__schedule__type": schedule, "train__optimizer__name": optimizer}
    curve = train(cli, recipe_file, schedule, train__schedule__warmup_ratio=0.25, **changes).json["curve"]
    assert [curve[step]["lr"] for step in (0, 3, -1)] == pytest.approx([0, 0.01, 0.01 * last_rate])
    assert curve[-1]["loss"] < curve[0]["loss"]


@pytest.mark.slow
def test_a_recurrent_hybrid_trains_and_is_evaluated_in_isolation(cli, recipe_file, tmp_path):
    save_model(tmp_path, "lfm2", layer_types=["conv", "full_attention"])
    changes = sets(model__name=tmp_path, quantize__enabled=False, train__method__target_modules="[q_proj, in_proj]")
    result = cli("run", recipe_file, "--name", "hybrid", "--until", "eval_report", "--json", *changes)
    scores = result.json["eval"]["scores"]
    assert scores["new"]["holdout_loss/answer_loss"] < scores["base"]["holdout_loss/answer_loss"]
    assert "without prefix trees: lfm2" in result.err


@pytest.mark.slow
def test_an_interrupted_training_resumes_to_the_same_bytes(cli, recipe_file, first, monkeypatch):
    from mindxtrain_assets.stages.checkpoint.supervised import TreeTrainer

    changes = {"train__save_seconds": 0, "train__logging_steps": 2}
    step = TreeTrainer.training_step

    def failing(self, model, inputs, *more):
        if inputs["step"] == 7:
            raise OSError(28, "No space left on device")
        return step(self, model, inputs, *more)

    with monkeypatch.context() as patched:
        patched.setattr(TreeTrainer, "training_step", failing)
        result = train(cli, recipe_file, "resumed", **changes)
    assert (result.code, "free space" in result.err) == (3, True)
    resumed = train(cli, recipe_file, "resumed", **changes).json
    assert (resumed["resumed_after_step"], len(resumed["curve"])) == (7, 6)
    assert read_json(cli.run_folder("resumed") / "lineage/checkpoint.json")["digest"] == first["digests"]["checkpoint"]
    assert not list(cli.home.glob("cache/resume/resumed/*/*"))
