"""Each mistake is named, with its fix, before any training."""

import json
import re

import pytest

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.metrics import harness
from tests.support import chat, sets, write_rows


def refused(cli, recipe_file, *arguments):
    result = cli("run", recipe_file, "--name", "bad", *arguments)
    assert (result.code, result.out) == (1, ""), result.err
    assert "checkpoint:" not in result.err
    return result.err.partition("error: ")[2]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--name", "../x"], "cannot name a generation"),
        (["--name", ""], "cannot name a generation"),
        (["--data", "nowhere"], "nowhere does not exist"),
        (["--until", "checkpont"], "Did you mean checkpoint?"),
        (sets(model__name="./no/such/folder"), "neither a folder nor a model"),
        (sets(quantize__scheme="gptq_rocm"), "Use quark_fp8"),
        (sets(mei__profile="standard"), "Use mei.profile=local"),
        (sets(train__method__target_modules="[qproj]"), "Did you mean q_proj?"),
        (sets(eval__harness__tasks="[no_such_task]"), "has no task no_such_task"),
    ],
)
@pytest.mark.slow
def test_a_bad_argument(cli, recipe_file, arguments, expected, monkeypatch, tmp_path):
    if "task" in expected:  # lm-eval takes half a minute to index its own.
        monkeypatch.setattr("lm_eval.tasks.manager.__file__", str(tmp_path / "manager.py"))
        monkeypatch.setattr(harness, "_with_built_in_tasks", harness._with_built_in_tasks.__wrapped__)
    assert expected in refused(cli, recipe_file, *arguments)


def test_a_missing_recipe(cli):
    assert "no such recipe" in refused(cli, "absent.yaml")


@pytest.mark.slow
def test_an_empty_or_unreadable_corpus(cli, recipe_file, tmp_path):
    assert "holds no" in refused(cli, recipe_file, "--data", tmp_path)
    (tmp_path / "rows.jsonl").write_text("\n")
    assert "its files are empty" in refused(cli, recipe_file, "--data", tmp_path)
    (tmp_path / "rows.jsonl").write_text("hello\n")
    assert "rows.jsonl:1: not valid JSON" in refused(cli, recipe_file, "--data", tmp_path)
    (tmp_path / "rows.jsonl").write_text(f"[\n{json.dumps(chat('q', 'a'))},\n{{oops}},\n{{}}]")
    assert "rows.jsonl:3: not valid JSON" in refused(cli, recipe_file, "--data", tmp_path)
    write_rows(tmp_path / "rows.jsonl", [chat("q", "a"), {}, {}])
    assert "2 of 3 rows are unreadable" in refused(cli, recipe_file, "--data", tmp_path)


@pytest.mark.slow
def test_many_long_rows_stop_the_run_and_a_few_are_counted(cli, recipe_file):
    fits = int(re.search(r"Set data\.seq_len=(\d+)", refused(cli, recipe_file, *sets(data__seq_len=64)))[1])
    command = ("run", recipe_file, "--name", "long", "--until", "packed_shards", "--json")
    assert cli(*command, *sets(data__seq_len=fits)).json["rows"]["trained"] == 48
    rows = cli(*command, *sets(data__seq_len=fits - 1, data__max_set_aside=0.5, data__shard__num_shards=3)).json["rows"]
    index = read_json(cli.run_folder("long") / "shards" / "index.json")
    assert rows["trained"] == len(index["row_ids"]) == 48 - rows["set_aside"]["too long"]
    assert {"file", "line", "reason"} <= index["set_aside"][0].keys()
    assert index["shards"] == 3


@pytest.mark.slow
def test_without_a_holdout_nothing_is_made_up(cli, recipe_file, tmp_path):
    data = write_rows(tmp_path / "rows.jsonl", [chat(f"question {n}", "answer") for n in range(3)])
    changes = sets(data__holdout__share=0, quantize__enabled=False)
    result = cli("run", recipe_file, "--name", "unjudged", "--data", data, "--json", *changes).json
    assert result["eval"]["scores"]["new"] == {}
    assert (result["mei"]["score"], result["mei"]["basis"]["not_measured"][0]) == (None, "quality")
    assert cli("receipt", cli.run_folder("unjudged")).code == 0
