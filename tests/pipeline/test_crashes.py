import itertools
from pathlib import Path

import pytest

from mindxtrain_assets.core.hashing import digest_files
from mindxtrain_assets.pipeline.job import Outcome
from mindxtrain_assets.pipeline.run_folder import RunFolder, damage
from mindxtrain_assets.pipeline.store import store
from mindxtrain_assets.provenance.artifacts import DREAM_SNAPSHOT
from mindxtrain_assets.provenance.record import CacheKey
from mindxtrain_assets.resources.instance import open_instance
from tests.forked import Forked
from tests.support import Program, sets


class Killed(BaseException):
    pass


def assert_whole(run):
    """Whatever has a record matches it."""
    for record in run.records().values():
        assert damage(run.path, record) == []
    assert not [name for name in digest_files(run.path) if "partial" in name]


def test_stopping_at_any_rename_leaves_whole_artifacts(tmp_path, monkeypatch):
    def materialize(run, text):
        def build(work):
            DREAM_SNAPSHOT.under(work / "staging").mkdir()
            for name in "ab":
                (DREAM_SNAPSHOT.under(work / "staging") / name).write_text(text)
            return Outcome()

        key = CacheKey(asset="dream_snapshot", stage_version=1, settings={}, inputs={}, external_digests={"x": text})
        store(run, DREAM_SNAPSHOT, key, build, print)

    rename = Path.rename
    for fatal in itertools.count():
        run, calls = RunFolder(tmp_path / str(fatal), "g"), itertools.count()
        materialize(run, "old")

        def dying(self, target, calls=calls, fatal=fatal):
            if next(calls) == fatal:
                raise Killed
            return rename(self, target)

        with monkeypatch.context() as patched:
            patched.setattr(Path, "rename", dying)
            try:
                materialize(run, "new")
                break
            except Killed:
                pass
        assert_whole(run)
        assert len(set(digest_files(run.path, "snapshot").values())) <= 1
        materialize(run, "new")
        assert (run.of("dream_snapshot") / "a").read_text() == "new"
        assert any(path.read_text() == "old" for path in (run.home / "superseded").rglob("a"))
    assert fatal >= 4


@pytest.mark.slow
@pytest.mark.longest
def test_the_same_command_finishes_a_killed_run(tmp_path, recipe_file):
    cli = Program(tmp_path)
    command = ("run", recipe_file, *sets(train__schedule__epochs=6, autotune__enabled=False))
    run = RunFolder(tmp_path, "tiny")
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
