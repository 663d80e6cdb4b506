import itertools
from pathlib import Path

import pytest

from mindxtrain_assets.core.hashing import digest_files
from mindxtrain_assets.pipeline.job import Outcome
from mindxtrain_assets.pipeline.run_folder import damage
from mindxtrain_assets.pipeline.stages import STAGES
from mindxtrain_assets.pipeline.store import StoreResource
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.resources.instance import open_instance
from tests.forked import Forked
from tests.support import Program, sets


class Killed(BaseException):
    pass


def assert_whole(run):
    """Whatever has a record matches it."""
    for asset in STAGES:
        if record := run.record(asset):
            assert damage(run.path, record) == []
    assert not [name for name in digest_files(run.path) if "partial" in name]


def test_stopping_at_any_rename_leaves_whole_artifacts(tmp_path, monkeypatch):
    def materialize(store, text):
        def build(job):
            job.output.mkdir()
            for name in "ab":
                (job.output / name).write_text(text)
            return Outcome()

        def nothing(job):
            job.output.touch()
            return Outcome()

        run, recipe = store.generation("g"), load_recipe("quickstart")
        for asset in ("tombstones", "base_model", "parent"):
            store.materialize(run, asset, recipe, nothing, print)
        store.materialize(run, "dream_snapshot", recipe, build, print, {"x": text})

    rename = Path.rename
    for fatal in itertools.count():
        store, calls = StoreResource(home=str(tmp_path / str(fatal))), itertools.count()
        run = store.generation("g")
        materialize(store, "old")

        def dying(self, target, calls=calls, fatal=fatal):
            if next(calls) == fatal:
                raise Killed
            return rename(self, target)

        with monkeypatch.context() as patched:
            patched.setattr(Path, "rename", dying)
            try:
                materialize(store, "new")
                break
            except Killed:
                pass
        assert_whole(run)
        assert len(set(digest_files(run.path, "snapshot").values())) <= 1
        materialize(store, "new")
        assert (run.of("dream_snapshot") / "a").read_text() == "new"
        assert any(path.read_text() == "old" for path in (run.home / "superseded").rglob("a"))
    assert fatal >= 4


@pytest.mark.slow
def test_the_same_command_finishes_a_killed_run(tmp_path, recipe_file):
    cli = Program(tmp_path)
    command = ("run", recipe_file, *sets(train__schedule__epochs=6, autotune__enabled=False))
    run = StoreResource(home=str(tmp_path)).generation("tiny")
    for moment in ("dream_snapshot: done", "checkpoint: step 3/", "quantizing to", "mei_score: measuring"):
        process = Forked(cli, *command)
        assert process.says(moment)
        process.kill()
        assert_whole(run)
        assert not run.is_sealed
    reused = cli(*command, "--json").json["reused"]
    assert {name for name in reused if not reused[name]} == {"mei_score", "manifest", "gate"}
    assert cli("receipt", run.path).code == 0
    assert list((tmp_path / "work").iterdir()) == []
    with open_instance(tmp_path) as instance:
        assert [each.status.value for each in instance.get_runs()] == ["SUCCESS", *["FAILURE"] * 4]


@pytest.mark.slow
def test_two_generations_at_once_both_finish(tmp_path, recipe_file):
    cli = Program(tmp_path)
    changes = sets(quantize__enabled=False, train__cpu_throttle__percent=1, autotune__enabled=False)
    processes = {
        name: Forked(cli, "run", recipe_file, "--name", name, "--until", "eval_report", *changes)
        for name in ("left", "right")
    }
    for name, process in processes.items():
        code, said = process.finish()
        assert code == 0, said
        assert cli("run", recipe_file, "--name", name, "--until", "manifest", *changes).code == 0
        assert cli("receipt", cli.run_folder(name)).code == 0
