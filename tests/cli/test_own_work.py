"""The home is private, and what the user made is never replaced or deleted."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from mindxtrain_assets.core.files import read_json
from tests.fleet import Fleet, write_day
from tests.support import holding


@pytest.mark.parametrize("command", ["init", "export axolotl", "bench", "audit report", "mei score", "dataset prep"])
@pytest.mark.slow
def test_only_its_own_unchanged_output_is_replaced(cli, first_folder, recipe_file, tmp_path, command):
    arguments = {
        "init": ["-t", "quickstart"],
        "export axolotl": ["qwen3_8b_sft_lora"],
        "bench": [recipe_file, "--dry-run"],
        "audit report": ["tiny"],
        "mei score": [first_folder / "mei" / "record.json", "--no-history"],
        "dataset prep": [recipe_file],
    }[command]
    arguments = [*command.split(), *arguments, "--out", out := tmp_path / "result"]
    assert cli(*arguments).code == cli(*arguments).code == 0
    (edited := out / "shard-00000.tar" if out.is_dir() else out).write_text("mine")
    assert ((result := cli(*arguments)).code, "--force" in result.err, edited.read_text()) == (1, True, "mine")
    assert cli(*arguments, "--force").code == 0 and edited.read_bytes() != b"mine"


def test_a_dry_run_does_not_replace_a_measured_plan(cli, first, recipe_file, tmp_path):
    arguments = ["bench", recipe_file, "-o", plan := tmp_path / "plan.json"]
    assert [cli(*arguments, *more).code for more in (["--dry-run"], [], ["--dry-run"])] == [0, 0, 1]
    assert read_json(plan)["measured"]


@pytest.mark.slow
def test_gc_deletes_no_checkpoint_of_1x_and_no_file_of_the_user(fleet):
    (theirs := fleet.run_folder("old") / "checkpoint").mkdir(parents=True)
    (theirs / "adapter_model.safetensors").write_text("a week of training")
    write_day(fleet.dreams, 3)
    assert fleet.make("old", "--until", "checkpoint", "--set", "train.schedule.epochs=1").code == 0
    (fleet.run_folder("old") / "corpus" / "notes.txt").write_text("my own notes")
    assert fleet.make("old", "--until", "dream_corpus", "--set", "data.max_samples=9").code == 0
    before = len(list(fleet.home.glob("superseded/old/*")))
    assert len(fleet("gc", "--json").json["not_ours"]) == len(list(fleet.home.glob("superseded/old/*"))) == 2 < before
    assert holding(fleet.home, "a week of training") and holding(fleet.home, "my own notes")


@pytest.mark.parametrize("place", ["out", "."])
@pytest.mark.slow
def test_the_rows_are_the_owners_alone_and_ignored_by_git(history, tmp_path, place):
    subprocess.run(["git", "init", "-q", project := tmp_path / "project"], check=True)
    (project / place).mkdir(exist_ok=True)
    (project / place).chmod(0o755)
    home = Fleet(project / place)
    assert home("run", history.recipe, "--data", history.dreams, "--until", "dream_corpus").code == 0
    subprocess.run(["git", "add", "."], cwd=project, check=True)
    added = subprocess.check_output(["git", "ls-files"], cwd=project, text=True).split()
    assert (with_rows := holding(project, "DROP TABLE x")) and not set(map(str, with_rows)) & set(added)
    assert all((project / path.parts[0]).stat().st_mode & 0o077 == 0 for path in with_rows)
    assert place == "out" or project.stat().st_mode & 0o055


def test_an_earlier_home_is_closed_by_the_next_command(fleet):
    fleet.home.chmod(0o755)
    (fleet.home / ".gitignore").unlink()
    assert fleet("status").code == 0
    assert (fleet.home.stat().st_mode & 0o777, (fleet.home / ".gitignore").exists()) == (0o700, True)


@pytest.mark.slow
def test_any_path_can_be_a_home(history, tmp_path, monkeypatch):
    monkeypatch.setattr("mindxtrain_assets.core.home.user_cache", lambda: tmp_path / "cache")
    odd = Fleet(tmp_path / "homes" / "what? a%41 \\n {{ x }} [b] #c;d")
    assert odd("run", history.recipe, "--data", history.dreams, "--until", "dream_corpus").code == 0
    assert odd.lines("audit", "sql", "select name from generations") == [{"name": "fleet"}]
    (row,) = odd.lines("audit", "search", "DROP TABLE x")
    assert odd("audit", "forget", row["row_id"], "--purge").code == odd("backup", tmp_path / "b.tar").code == 0
    assert (list(odd.home.parent.iterdir()), holding(odd.home, "DROP TABLE x")) == ([odd.home], [])


@pytest.mark.slow
def test_a_read_only_home_answers_every_question(fleet, tmp_path, monkeypatch):
    (row,) = fleet.lines("audit", "search", "DROP TABLE x")
    mount = ["mount", "--bind", "-o", "ro", fleet.home, fleet.home]
    if os.geteuid():
        subprocess.run(["chmod", "-R", "a-w", fleet.home], check=True)
    elif not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("root can write anywhere, and cannot mount here")
    monkeypatch.chdir(tmp_path)
    try:
        for question in (
            ["status"], ["receipt", fleet.run_folder("two")], ["reproduce", "one"], ["audit", "ledger"],
            ["audit", "rows", "two"], ["audit", "trace", row["row_id"]], ["audit", "search", "ann"],
            ["audit", "diff", "one", "two"], ["audit", "sql", "from ledger"], ["audit", "report", "two"],
        ):  # fmt: skip
            assert (result := fleet(*question)).code == 0, (question, result.err)
        assert Path("two.html").exists()
    finally:
        subprocess.run(["chmod", "-R", "u+w", fleet.home] if os.geteuid() else ["umount", fleet.home], check=True)


def test_another_programs_folder_is_left_alone_by_a_question(tmp_path):
    (tmp_path / "index.html").write_text("a site")
    tmp_path.chmod(0o755)
    assert Fleet(tmp_path)("status").code == 0
    assert (tmp_path.stat().st_mode & 0o777, [path.name for path in tmp_path.iterdir()]) == (0o755, ["index.html"])
