"""Two CPU processes under torchrun, against one."""

import json

import psutil
import pytest
import torch
from safetensors.torch import load_file

from tests.forked import Forked

pytestmark = pytest.mark.slow
TWO = {"train__fsdp": "{enabled: true, cpu_processes: 2}"}


def weights(school, name):
    return load_file(next((school.run_folder(name) / "checkpoint").glob("*.safetensors")))


def assert_alike(school, one, two):
    curves = [[point["loss"] for point in school.summary(name)["curve"]] for name in (one, two)]
    assert curves[1] == pytest.approx(curves[0], rel=2e-3, abs=1e-5)
    torch.testing.assert_close(weights(school, two), weights(school, one), atol=2e-3, rtol=0)


def test_sharded_training_equals_one_process_across_a_kill(school):
    """The last step of each epoch has one row, so the second rank has nothing to do in it."""
    same = {
        "data__max_samples": 33,
        "train__schedule__epochs": 6,
        "train__optimizer__lr": 0.001,
        "train__save_seconds": 0,
    }
    assert school.run("alone", "chat", "{kind: full}", **same).json["rows"]["trained"] == 33
    words = school.words("sharded", "chat", "{kind: full}", "checkpoint", train__batch__per_device=4, **TWO, **same)
    run = Forked(school, *words)
    assert run.says("step 7/30")
    started = psutil.Process(run.pid).children(recursive=True)
    run.kill(with_children=False)
    assert not psutil.wait_procs(started, timeout=120)[1]
    assert school(*words).json
    summary = school.summary("sharded")
    assert 6 <= summary["resumed_after_step"] < 30
    in_layers = sum(tensor.numel() for name, tensor in weights(school, "alone").items() if ".layers." in name)
    assert summary["of_those_on_the_first_rank"] == summary["trainable_parameters"] - in_layers // 2
    assert_alike(school, "alone", "sharded")
    assert json.loads((school.run_folder("sharded") / "checkpoint/config.json").read_text())["architectures"] == [
        "LlamaForCausalLM"
    ]


def test_trl_batches_are_shared_out_too(school, forked_ranks):
    method = "{kind: dpo, adapter: {r: 3}}"
    same = {"train__schedule__epochs": 1, "train__optimizer__lr": 0.001, "train__batch__per_device": 2}
    assert school.run("pairs-alone", "pairs", method, train__batch__grad_accum=4, **same).json
    assert school.run("pairs-sharded", "pairs", method, train__batch__grad_accum=2, **TWO, **same).json
    assert_alike(school, "pairs-alone", "pairs-sharded")


def test_ranks_sample_answers_of_their_own_beside_a_sharded_reference(school, forked_ranks):
    method = f"{{kind: grpo, rewards: ['{school.digits}'], max_new_tokens: 6}}"
    changes = {"train__backend": "axolotl", "train__gradient_checkpointing": True}
    assert school.run("sampled-sharded", "sums", method, train__schedule__epochs=2, **changes, **TWO).json
    rewards = [point["reward"] for point in school.summary("sampled-sharded")["curve"]]
    assert sum(rewards[-5:]) > sum(rewards[:5]) + 1
