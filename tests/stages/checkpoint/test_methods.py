import os

import pytest
import torch
from safetensors.torch import load_file

from mindxtrain_assets.core.files import read_json, read_jsonl, write_json
from mindxtrain_assets.recipe.data import Fields
from tests.support import chat, save_model, write_rows
from tests.tasks import FORMS, as_uri, picture, save_seeing_model

LOSS, MARGIN, REWARD = "holdout_loss/answer_loss", "holdout_preference/margin", "holdout_reward/digits"
SAMPLED = "rewards: [exact_answer, 'DIGITS'], max_new_tokens: 4"
METHODS = {
    "full": ("chat", "", "SFTTrainer", LOSS),
    "lora": ("chat", "", "SFTTrainer", LOSS),
    "qlora": ("chat", "", "SFTTrainer", LOSS),
    "cpt": ("text", "", "SFTTrainer", LOSS),
    "dpo": ("pairs", "", "DPOTrainer", MARGIN),
    "orpo": ("pairs", "", "ORPOTrainer", MARGIN),
    "kto": ("judged", "adapter: {r: 4}", "KTOTrainer", MARGIN),
    "grpo": ("sums", SAMPLED, "GRPOTrainer", REWARD),
    "gspo": ("sums", SAMPLED + ", adapter: {r: 4}", "GRPOTrainer", REWARD),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", METHODS)
def test_each_method_improves_its_objective_and_ends_in_a_receipt(school, kind):
    form, keys, trainer, metric = METHODS[kind]
    method = f"{{kind: {kind}, {keys.replace('DIGITS', school.digits)}}}"
    changes = {"train__backend": "unsloth", "train__precision": "float32"}
    changes |= {"gate__metric": "answer_loss"} if metric == LOSS else {}  # These short answers would count as labels.
    made = school.run(kind, form, method, "gate", **changes).json
    base, new = (made["eval"]["scores"][who][metric] for who in ("base", "new"))
    assert new < 0.8 * base if metric == LOSS else new > base + 0.2
    assert made["gate"]["findings"][0]["result"] == "passed"
    assert ("answer loss" in made["gate"]["findings"][0]["what"]) == (metric == LOSS)
    assert school("receipt", school.run_folder(kind)).code == 0
    assets = read_json(school.run_folder(kind) / "manifest.json")["lineage"]["assets"]
    assert [assets["checkpoint"]["summary"][key] for key in ("engine", "backend_asked_for")] == [
        f"trl.{trainer}",
        "unsloth",
    ]
    assert any("unsloth is not launched" in note for note in made["notes"])
    has_adapter = "lora" in kind or "adapter" in keys
    assert (school.run_folder(kind) / "checkpoint" / "adapter_config.json").exists() == has_adapter
    assert len(read_json(school.run_folder(kind) / "learned.json")["trained"]) == made["rows"]["trained"]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "form"), [("full", "chat"), ("orpo", "pairs")])
def test_experts_are_balanced_and_odd_generation_settings_do_not_fail_the_save(school, tmp_path, kind, form):
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    base = save_model(tmp_path, "qwen3_moe", **experts, router_aux_loss_coef=100.0)
    write_json(base / "generation_config.json", {"temperature": 0.6, "do_sample": False, "eos_token_id": [2, 0]})
    keys = {"model__name": base, "train__schedule__epochs": 1, "data__max_samples": 16}
    assert school.run(name := f"experts-{kind}", form, f"{{kind: {kind}}}", **keys).json
    assert school.summary(name)["curve"][0]["loss"] > 200  # Two experts a token cost at least 2.
    assert read_json(school.run_folder(name) / "checkpoint" / "generation_config.json")["eos_token_id"] == [0, 2]


@pytest.mark.slow
def test_all_weights_get_the_same_gradients_in_trees_as_apart(school):
    for name, packing in (("trees", True), ("apart", False)):
        assert school.run(name, "chat", "{kind: full}", data__packing=packing, train__schedule__epochs=1).json
    trees, apart = ([point["loss"] for point in school.summary(name)["curve"]] for name in ("trees", "apart"))
    assert trees == pytest.approx(apart, rel=1e-4) and trees[-1] < trees[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "precision", "optimizer", "made"),
    [
        ("{kind: full}", "float16", "lion", "Lion"),
        ("{kind: qlora, quant_bits: 8}", "float32", "adamw_8bit", "AdamW"),
        ("{kind: dpo, adapter: {r: 2}}", "float16", "adafactor", "Adafactor"),
    ],
)
def test_precision_optimizer_and_checkpointing_take_effect(school, method, precision, optimizer, made):
    changes = {"train__precision": precision, "train__optimizer__name": optimizer, "train__optimizer__lr": 0.002}
    changes |= {"train__backend": "axolotl", "train__gradient_checkpointing": True, "train__schedule__epochs": 1}
    assert school.run(optimizer, "pairs", method, **changes).json
    summary = school.summary(optimizer)
    assert (summary["optimizer"], summary["execution"]["dtype"]) == (made, precision)
    assert summary["execution"]["gradient_checkpointing"] and summary["curve"][-1]["loss"] < summary["curve"][0]["loss"]
    if "full" in method:
        weights = load_file(school.run_folder(optimizer) / "checkpoint" / "model.safetensors")
        assert {tensor.dtype for tensor in weights.values()} == {torch.float16}


def test_a_throttled_training_stays_on_its_cores():
    from mindxtrain_assets.recipe.train import CpuThrottle
    from mindxtrain_assets.stages.checkpoint.throttle import throttled

    before = os.sched_getaffinity(0)
    with throttled(CpuThrottle(percent=1), threads=1):
        assert len(os.sched_getaffinity(0)) == 1
    assert os.sched_getaffinity(0) == before


@pytest.mark.parametrize(
    ("form", "method", "expected"),
    [
        ("chat", "{kind: dpo}", "chat.jsonl:1: has no chosen and rejected"),
        ("chat", "{kind: kto}", "kto needs undesirable rows"),
        ("sums", "{kind: grpo, num_generations: 3}", "no multiple of train.method.num_generations"),
        ("sums", "{kind: grpo, rewards: [absent.py:f]}", "absent.py does not exist"),
        ("sums", "{kind: grpo, rewards: [exact]}", "is not a reward"),
    ],
)
@pytest.mark.slow
def test_what_does_not_suit_the_method_is_named(school, form, method, expected):
    result = school.run("unsuited", form, method)
    assert (result.code, expected in result.err) == (1, True), result.err


def test_a_pair_that_parts_early_is_compared_where_it_parts(model_dir):
    from mindxtrain_assets.data.conversation import row_id
    from mindxtrain_assets.data.reading.forms import to_conversation
    from mindxtrain_assets.model.encoding.chat import ChatEncoder
    from mindxtrain_assets.model.encoding.for_method import sequences_for

    longer = chat("ask", "good")["messages"] + chat("more", "later")["messages"]
    row, encoder = (
        to_conversation({"chosen": longer, "rejected": chat("ask", "bad")["messages"]}, Fields())[0],
        ChatEncoder(model_dir),
    )
    found = sequences_for("pair", "id", row, encoder, 99)
    assert [(encoder.decode(list(s.tokens[s.answer_start :])), s.is_rejected) for s in found] == [
        ("good", False),
        ("bad", True),
    ]
    assert row_id(row) == row_id({"messages": longer, "rejected": row["rejected"]})


@pytest.mark.slow
def test_a_vision_language_model_learns_from_the_pixels(school, tmp_path):
    """Every prompt has the same tokens, so only the image tells the answers apart."""
    rows = []
    for number in range(48):
        colour, word = ((255 - number, 0, 0), "index") if number % 2 else ((0, 0, 255 - number), "cache")
        (tmp_path / f"{number}.png").write_bytes(picture(colour))
        parts = [
            {"type": "image_url", "image_url": {"url": as_uri(picture(colour))}},
            {"type": "text", "text": "which"},
        ]
        rows.append(chat("<image>which", word) | {"image": f"{number}.png"} if number % 3 else chat(parts, word))
    rows += [chat("<image>which", "route") | {"image": name} for name in ("../outside.png", as_uri(b"no picture"))]
    (tmp_path.parent / "outside.png").write_bytes(picture("green"))
    school.files["pictures"] = write_rows(tmp_path / "rows" / "pictures.jsonl", rows)
    changes = {"model__name": save_seeing_model(tmp_path / "model"), "data__image_folder": tmp_path}
    result = school.run("seeing", "pictures", until="eval_report", train__schedule__epochs=8, **changes)
    samples = list(read_jsonl(school.run_folder("seeing") / "eval" / "samples.jsonl")) if result.json else []
    assert {sample["new"]["text"] for sample in samples} == {"index", "cache"}
    assert all(sample["new"]["text"] in sample["references"] for sample in samples)
    assert (
        "pictures.jsonl:49: an image is not in the row" in result.err
        and "pictures.jsonl:50: an image is damaged" in result.err
    )
    blind = school.run("blind", "pictures", data__image_folder=tmp_path)
    assert (blind.code, "it has an image" in blind.err) == (1, True)


def test_an_image_column_without_a_mark_can_be_ignored():
    from mindxtrain_assets.data.reading.forms import to_conversation

    assert to_conversation(FORMS["chat"][0] | {"image": "avatar.png"}, Fields(ignore=("image",)))[0] == FORMS["chat"][0]
