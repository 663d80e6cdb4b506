"""What a generation takes over when the source, the method or the base model changes."""

import json
import shutil
import time

import pytest
import torch

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.core.hashing import walk_files
from mindxtrain_assets.data.sources import data_overrides
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.registry.departed import departed_rows
from mindxtrain_assets.registry.watch.decision import Cursor, decide
from mindxtrain_assets.stages.gate.contender import Contender
from tests.fleet import TOPICS, Fleet, write_day, write_recipe
from tests.support import chat, save_model, sets, write_rows, write_task

BRIEFLY = {"train__schedule__epochs": 1, "eval__holdout__max_prompts": 2}


def learned(fleet, name):
    return RunFolder(fleet.home, name).learned().row_ids


def side(fleet, name, which):
    return list(read_jsonl(fleet.run_folder(name) / "corpus" / f"{which}.jsonl"))


def ids(rows):
    return {row["row_id"] for row in rows}


def tick(fleet):
    return decide(fleet.home, load_recipe(fleet.recipe, data_overrides(str(fleet.dreams))), Cursor(), time.time())


def rotate(fleet, day):
    for path in fleet.dreams.glob(f"ltm/*/202601{day:02}_*"):
        path.unlink()


def correct(fleet, row, answer):
    path = fleet.dreams / row["sources"][0]["file"]
    rows = list(read_jsonl(path))
    rows[row["sources"][0]["line"] - 1]["messages"][-1]["content"] = answer
    write_rows(path, rows)


@pytest.fixture
def other_base(tmp_path):
    return save_model(tmp_path / "other", intermediate_size=96)


@pytest.mark.slow
def test_another_base_trains_the_champions_rows_again_less_the_forgotten_and_replaced(fleet, other_base):
    trained_before = side(fleet, "one", "train") + side(fleet, "two", "train")
    rotated = [row for row in trained_before if row["first_seen"] < "2026-01-02"]
    forgotten, wrong = rotated[5], next(row for row in trained_before if row not in rotated)
    assert fleet("audit", "forget", forgotten["row_id"]).code == 0
    rotate(fleet, 1)
    correct(fleet, wrong, "fourteen days")
    result = fleet.make("moved", "--until", "dream_corpus", *sets(model__name=other_base, data__max_samples=4))
    assert result.json["starts_from"] == "the base model" and "1 rows of earlier generations are not" in result.err
    trained = ids(side(fleet, "moved", "train"))
    assert ids(rotated) - trained == {forgotten["row_id"]} and len(trained - ids(rotated)) == 4
    assert wrong["row_id"] not in trained
    permanent = [row for row in side(fleet, "two", "holdout") if row["split"] == "holdout"]
    assert ids(permanent) <= ids(side(fleet, "moved", "holdout"))


@pytest.mark.slow
def test_carried_rows_are_audited_reproduced_carried_again_and_purged(fleet, other_base, model_dir):
    rotate(fleet, 1)
    assert fleet.make("moved", *sets(model__name=other_base, **BRIEFLY)).json["gate"]["champion"] == "two"
    assert learned(fleet, "moved") == learned(fleet, "two")
    assert fleet("reproduce", "moved", "--json").json["identical"]
    assert fleet("promote", "moved", "--force").code == 0
    rotate(fleet, 2)
    assert fleet.make("back", "--until", "checkpoint", *sets(**BRIEFLY), data=write_day(fleet.dreams, 3)).json
    assert learned(fleet, "back") > learned(fleet, "two")

    (row,) = fleet.lines("audit", "search", "a secret answer")
    assert row["generations"] == ["one", "two", "moved", "back"]
    assert fleet("audit", "forget", row["row_id"], "--purge").code == 0
    assert not [path for path in walk_files(fleet.home) if b"a secret answer" in path.read_bytes()]
    assert fleet("receipt", fleet.run_folder("moved")).code == 0


@pytest.mark.slow
def test_rows_that_left_the_source_are_counted_and_a_corrected_holdout_is_not_judged_on(fleet, monkeypatch, tmp_path):
    monkeypatch.chdir(fleet.home.parent)
    write_day(fleet.dreams, 3)
    held_out = [row for row in side(fleet, "two", "holdout") if row["split"] == "holdout"]
    wrong = side(fleet, "one", "train")[3]
    for row in [*held_out, wrong]:
        correct(fleet, row, "fourteen days")
    judged = []
    monkeypatch.setattr("mindxtrain_assets.stages.gate.compare._by_prompt", lambda rows: judged.extend(rows) or [])
    result = fleet.make("three", *sets(**BRIEFLY), data="dreams")
    assert (result.json["starts_from"], result.json["departed_rows"]) == ("two", 1)
    assert wrong["row_id"] not in ids(side(fleet, "three", "train"))
    assert not ids(held_out) & ids(judged)
    assert {row["prompt_id"] for row in held_out} <= {row["prompt_id"] for row in judged}
    assert fleet("promote", "three", "--force").code == 0

    monkeypatch.chdir(tmp_path)
    three, file = RunFolder(fleet.home, "three"), fleet.dreams / "ltm/bob/20260102_020000_training.jsonl"
    file.write_bytes(b"\n" + file.read_bytes())
    moved = file.rename(file.with_name("20260102_020001_training.jsonl"))
    assert departed_rows(three) == [wrong["row_id"]]
    moved.unlink()
    count = 1 + sum(row["sources"][0]["file"].endswith(f"bob/{file.name}") for row in fleet.first_trained_by("two"))
    assert fleet("status", "--json").json["departed_rows"] == {"three": count} and count > 1
    assert fleet("audit", "report", "three", "-o", tmp_path / "report.html").code == 0
    for text in (fleet("status").out, (tmp_path / "report.html").read_text()):
        assert f"{count} rows are in the weights of three but no longer in the source" in text
    fleet.dreams.rename(tmp_path / "unmounted")
    assert fleet("status", "--json").json["departed_rows"] == {"three": None}


@pytest.mark.slow
def test_losses_that_each_step_allows_do_not_add_up_without_bound(fleet, monkeypatch):
    def score(self, *sets, real=Contender.score):
        scored, name = real(self, *sets), self.checkpoint and self.checkpoint.parent.name
        scored.losses |= {key: (losses[name], 1) for key in scored.losses if key.isdigit() and len(key) < 3}
        return scored

    def against_the_base():
        shutil.rmtree(fleet.home / "gates" / "three", ignore_errors=True)
        made = fleet.make("three", *sets(eval__regression__general_text_pct=-10, **BRIEFLY)).json
        return [each["result"] for each in made["gate"]["findings"] if each["check"] == "general_text_is_kept"]

    monkeypatch.setattr(Contender, "score", score)
    write_day(fleet.dreams, 3)
    losses = {None: 1.0, "two": 1.25, "three": 1.35}
    assert against_the_base() == ["passed", "failed"]
    losses["two"] = 1.4
    assert against_the_base() == ["passed", "passed"]


def write_pairs(path):
    topics = [TOPICS[number % 4] for number in range(80)]
    answers = [json.dumps({"topic": f"{topic} {topic}"}) for topic in topics]
    pairs = [
        {"prompt": f"pair {number}: {topic}", "chosen": answers[number], "rejected": answers[number - 1]}
        for number, topic in enumerate(topics)
    ]
    return write_rows(path, pairs)


@pytest.mark.slow
@pytest.mark.parametrize("adapter", ["null", "{r: 4, alpha: 4, target_modules: [q_proj]}", "{r: 24, alpha: 12}"])
def test_a_change_of_method_continues_and_is_judged_on_both_methods_rows(fleet, tmp_path, adapter):
    def findings(made):
        return {each["what"]: each["difference"] for each in made["gate"]["findings"]}

    barely = BRIEFLY | {"train__optimizer__lr": 1e-7, "train__precision": "float32"}
    method = f"{{kind: dpo, adapter: {adapter}}}"
    made = fleet.make("dpo", *sets(train__method=method, **barely), data=write_pairs(tmp_path / "pairs.jsonl")).json
    assert (made["starts_from"], made["departed_rows"]) == ("two", 0)
    assert not [reason for reason in made["gate"]["reasons"] if "not measured" in reason]
    kept = findings(made)["answer loss on the hold-out of lora"]
    assert kept["challenger"] == pytest.approx(kept["champion"], abs=2e-3)
    assert findings(made)["negated preference margin on the permanent hold-out"]
    assert fleet("promote", "dpo", "--force").code == 0
    assert tick(fleet)[0].new_rows == 0

    made = fleet.make("again", *sets(**barely), data=write_day(tmp_path / "later", 3)).json
    assert made["starts_from"] == "dpo" and findings(made)["negated preference margin on the hold-out of dpo"]
    again = findings(made)["answer loss on the permanent hold-out"]
    assert again["prompts"] == kept["prompts"] and again["challenger"] == pytest.approx(kept["champion"], abs=4e-3)
    assert ids(side(fleet, "again", "train")) & learned(fleet, "two")
    assert (fleet.run_folder("again") / "checkpoint/adapter_config.json").exists() == (adapter != "null")


@pytest.mark.slow
def test_dpo_that_is_better_and_forgets_nothing_is_promoted_without_force(fleet, tmp_path):
    gently = sets(train__method="{kind: dpo}", train__optimizer__lr=2e-5, train__schedule__epochs=2)
    assert fleet.make("dpo", *gently, data=write_pairs(tmp_path / "pairs.jsonl")).json["gate"]["reasons"] == []
    assert fleet("promote", "dpo").code == 0


@pytest.mark.slow
def test_dpo_trains_on_the_pairs_whose_chosen_answers_the_champion_learned(fleet, tmp_path):
    pairs = write_pairs(tmp_path / "pairs.jsonl")
    assert fleet.make("chosen", *sets(**BRIEFLY), data=pairs).code == fleet("promote", "chosen", "--force").code == 0
    made = fleet.make("dpo", "--until", "dream_corpus", *sets(train__method="{kind: dpo}"), data=pairs).json
    assert made["starts_from"] == "chosen" and ids(side(fleet, "dpo", "train")) == ids(side(fleet, "chosen", "train"))


def test_a_file_dated_in_the_future_is_named(fleet):
    write_rows(fleet.dreams / "ltm/ann/29990101_000000_training.jsonl", [chat("when?", "later")])
    for command in (["run", fleet.recipe, "--name", "next"], ["doctor", fleet.recipe]):
        result = fleet(*command, "--data", fleet.dreams)
        assert (result.code, "29990101_000000_training.jsonl: dated in the" in result.out + result.err) == (1, True)
    assert "dated in the future" in fleet("dataset", "check", fleet.dreams).err
    with pytest.raises(InputError, match="29990101"):
        tick(fleet)


@pytest.mark.slow
def test_a_task_that_trained_rows_quote_is_not_scored(fleet, tmp_path):
    inherited = write_task(tmp_path / "inherited", [side(fleet, "one", "train")[3]["messages"][0]["content"]])
    made = fleet.make("three", *sets(**BRIEFLY, **inherited), data=write_day(tmp_path / "later", 3)).json
    assert "sums/acc" not in made["eval"]["scores"]["new"]
    assert any("sums: not measured: 1 trained rows quote" in reason for reason in made["gate"]["reasons"])

    questions = [f"What is {number} and {number}?" for number in range(20)]
    task, rows = write_task(tmp_path / "task", questions), [chat(question, "1") for question in questions]
    data = write_rows(tmp_path / "sums.jsonl", rows)
    (tmp_path / "task/data.jsonl").rename(tmp_path / "offline")
    assert fleet.make("sums", "--until", "checkpoint", *sets(**BRIEFLY, **task), data=data).json["rows"]["trained"]
    (tmp_path / "offline").rename(tmp_path / "task/data.jsonl")
    result = fleet("eval", fleet.run_folder("sums") / "config.snapshot.yaml")
    assert "sums/acc" not in result.json and "sums is not scored" in result.err


@pytest.mark.slow
def test_a_local_base_is_found_from_anywhere_and_known_by_its_digest(tmp_path, model_dir, monkeypatch):
    from peft import AutoPeftModelForCausalLM

    fleet, base = Fleet(tmp_path / "project" / "home"), shutil.copytree(model_dir, tmp_path / "models" / "base")
    write_day(fleet.dreams, 1)
    write_recipe(fleet.recipe, "base")
    monkeypatch.chdir(base.parent)
    assert fleet.make("one", *sets(**BRIEFLY)).code == fleet("promote", "one", "--force").code == 0
    checkpoint, rows = fleet.run_folder("one") / "checkpoint", next(fleet.dreams.rglob("*_020000_*"))
    score = ("eval-checkpoint", fleet.recipe, "--jsonl", rows, "-c")

    monkeypatch.chdir(tmp_path)
    before, copy = fleet(*score, checkpoint).json, shutil.copytree(checkpoint, tmp_path / "copy")
    assert before["n"] == sum(row["sources"][0]["file"] in str(rows) for row in side(fleet, "one", "holdout"))
    assert isinstance(AutoPeftModelForCausalLM.from_pretrained(checkpoint), torch.nn.Module)
    assert all(fleet.make("one", "--until", "checkpoint", *sets(**BRIEFLY)).json["reused"].values())

    base = base.rename(tmp_path / "moved")
    assert "no longer in" in fleet("status").out and fleet(*score, checkpoint).code == 2
    assert fleet("serve", "--to", "local", "--dry-run", *sets(model__name=base)).code == 0
    assert fleet("doctor", fleet.recipe, *sets(model__name=base)).code == 0
    assert fleet(*score, checkpoint).json == before
    made = fleet.make("two", *sets(model__name=base, **BRIEFLY), data=write_day(fleet.dreams, 2)).json
    assert made["starts_from"] == made["gate"]["champion"] == "one"
    assert read_json(fleet.run_folder("two") / "checkpoint/adapter_config.json")["base_model_name_or_path"] == str(base)

    save_model(base, initializer_range=0.2)
    changed = sets(model__name=base, **BRIEFLY)
    assert [fleet(*score, each, *changed).code for each in (checkpoint, copy)] == [2, 2]
    assert fleet("eval", fleet.recipe, "-c", copy, *changed).code == fleet("status").code == 2
    assert "champion one cannot be loaded" in fleet("doctor", fleet.recipe, *changed).out
    result = fleet.make("three", *changed)
    assert (result.code, "incremental.start=relearn" in result.err) == (2, True)
    assert not (fleet.run_folder("three") / "checkpoint").exists()
    assert fleet.make("three", *changed, *sets(incremental__start="relearn")).json["gate"]["verdict"] == "inconclusive"
    assert fleet("promote", "three", "--force").code == fleet("status").code == 0
