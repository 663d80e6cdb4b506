import json
import os
from contextlib import chdir
from unittest import mock

import psutil
import pytest

from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.recipe.load import load_recipe
from tests.fleet import write_day, write_recipe
from tests.lab import Lab
from tests.support import Program, sets


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "home")


def test_it_keeps_what_is_better_resumes_and_leaves_the_users_work_alone(lab):
    (lab.open().folder / "p.toml").write_text("x = 1000  # mine\n")
    (lab.folder / "draft.txt").write_text("mine too")
    lab.git("add", "draft.txt")
    before = lab.git("status", "--porcelain"), lab.git("rev-parse", "HEAD")
    begun = lab.search(2)
    result = lab.search(9).json
    assert "uncommitted" in begun.err and result["attempts"][:3] == begun.json["attempts"]
    assert (result["baseline"], result["champion"]["metric"], result["champion"]["settings"]["x"]) == (7, 0, 9)
    assert {each["status"] for each in result["attempts"]} == {"baseline", "kept", "discarded", "duplicate"}
    assert list(read_jsonl(lab.home / "research" / "attempts.jsonl")) == result["attempts"]
    assert lab.git("show", f"{result['branch']}:p.toml") == '# kept\nx = 9\nname = "a\\"b"'
    assert (lab.git("status", "--porcelain"), lab.git("rev-parse", "HEAD")) == before
    assert "mine" in (lab.folder / "p.toml").read_text()


def test_optuna_stays_in_its_space_and_a_resumed_search_goes_the_same_way(lab, tmp_path):
    lab.open(editor="optuna", goal="max", space='[space]\nx = {low = 5, high = 60}\nname = ["p", "q"]')
    lab.search(3)
    parts, whole = lab.search(7).json, lab.search(7, "--log-root", tmp_path / "again").json
    tried = [each["settings"] for each in whole["attempts"]]
    assert tried == [each["settings"] for each in parts["attempts"]] and all(5 <= each["x"] <= 60 for each in tried[1:])
    assert whole["champion"]["metric"] == max(each["x"] for each in tried) - 9


@pytest.mark.parametrize(
    ("mischief", "status"),
    [
        ("assert x == 2", "failed"),
        ("x = x if x == 2 else float('nan')", "failed"),
        ("x == 2 or os.system('sleep 60 & echo $! > $MINDXTRAIN_HOME/pid; wait')", "timeout"),
    ],
)
def test_an_attempt_that_fails_is_recorded_and_ended(lab, monkeypatch, mischief, status):
    monkeypatch.setenv("MISCHIEF", mischief)
    result = lab.open(seconds=2).search(1).json
    assert (result["attempts"][1]["status"], result["champion"]["number"]) == (status, 0)
    if status == "timeout":
        pid = int((lab.home / "pid").read_text())
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_change_beyond_the_editable_stops_the_search_and_nothing_is_reset(lab):
    result = lab.open(editor=["sh", "-c", "echo x = 9 > p.toml; echo >> m.py"]).search(3)
    assert (result.code, "The editor changed m.py" in result.err) == (1, True)
    assert lab.search(3).code == 1 and next(lab.home.glob("research/*/worktree/p.toml")).read_text() == "x = 9\n"


def test_attempts_are_given_the_cluster_file_by_its_whole_path(lab, tmp_path, monkeypatch):
    (tmp_path / "pods.yaml").write_text("{}")
    monkeypatch.setenv("MISCHIEF", f"assert os.environ['MINDXTRAIN_CLUSTER'] == {str(tmp_path / 'pods.yaml')!r}")
    lab.open()
    monkeypatch.chdir(tmp_path)
    assert [lab.search(0, "--cluster", name).code for name in ("absent.yaml", "pods.yaml")] == [1, 0]


def test_figures_from_other_data_are_not_compared(lab, monkeypatch):
    assert lab.open().search(0).code == 0
    monkeypatch.setenv("BASIS", "other")
    assert "other data" in lab.search(1).err


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"editable": "../p.toml"}, "is no committed file"),
        ({"editable": "c.toml"}, "command is no number"),
        ({"command": ["no-such-program"]}, "cannot be run"),
        ({"metric": "other"}, "no baseline"),
        ({"editor": "optuna"}, "needs a [space]"),
        ({"space": "[space]\ny = [1]"}, "has no y"),
        ({"space": "]"}, "line 4"),
        ({"metrik": "x"}, "metrik"),
    ],
)
def test_a_bad_contract_is_named(lab, changes, expected):
    result = lab.open(**changes).search(1)
    assert (result.code, expected in result.err) == (1, True), result.err


@pytest.mark.slow
def test_tune_scores_on_rows_that_the_gate_never_sees_and_the_edit_is_in_the_receipt(tmp_path, model_dir, monkeypatch):
    cli, reused = Program(tmp_path / "home"), []

    def in_this_process(command, where, environment, *_):
        with chdir(where), mock.patch.dict(os.environ, environment):
            done = cli(*command[3:])
        assert done.code == 0, done.err
        reused.append("packed_shards: reused" in done.err)
        return done.code, done.out

    monkeypatch.setattr("mindxtrain_assets.extras.research.search.run_bounded", in_this_process)
    given = ["--recipe", write_recipe(tmp_path / "r.yaml", model_dir), "--data", write_day(tmp_path / "dreams", 1)]
    given += sets(
        train__optimizer__lr=0.001,
        train__schedule="{epochs: 2, type: constant, warmup_ratio: 1}",
        data__holdout__validation_share=0.3,
    )
    result = cli("research", "tune", "-n", 1, "--json", *given).json
    best, run = result["champion"], cli.run_folder(result["champion"]["generation"])
    assert best["number"] == 1 and best["metric"] < result["baseline"] and reused == [False, True, True]

    edit = load_recipe(run / "config.snapshot.yaml").meta.attempt_diff
    assert '-"train.optimizer.lr" = 0.001\n' in edit and cli("receipt", run).code == 0
    assert (
        read_json(run / "manifest.json")["blake3"]["attempt_diff"]
        == best["attempt_diff"]
        == digest_bytes(edit.encode())
    )
    apart = {row["row_id"] for row in read_jsonl(run / "corpus" / "ledger.jsonl") if row["fate"] == "validation"}
    others = {row["row_id"] for side in ("train", "holdout") for row in read_jsonl(run / "corpus" / f"{side}.jsonl")}
    assert apart and not apart & others
    listed = [json.loads(line) for line in cli("audit", "rows", run.name, "--json").out.splitlines()]
    assert not apart & {row["row_id"] for row in listed if row["split"] == "train"}
