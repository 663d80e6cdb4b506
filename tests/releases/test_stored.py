"""What released versions stored still opens. Each archive is named for the commit that made it, and never changes.

It holds a tiny model, dreams, a recipe, the public key and a home with `one`, its child `two`, both promoted, and the
unfinished `draft`. Paths in it are relative.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from mindxtrain_assets.core.hashing import digest_directory, walk_files
from mindxtrain_assets.core.home import config_folder
from tests.fleet import Fleet, write_day


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def old(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "old", filter="data")
    monkeypatch.chdir(tmp_path / "old")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    (config_folder() / "trusted").mkdir(parents=True)
    shutil.copy("key.pub", config_folder() / "trusted")
    return Fleet(tmp_path / "old" / "out")


def test_it_verifies_answers_audits_and_can_be_purged(old):
    assert old.states() == {"one": "former champion", "two": "champion", "draft": "unfinished"}
    assert old("receipt", old.run_folder("two"), "--trust", "key.pub").code == old("audit", "report", "two").code == 0
    assert all(row["messages"] for row in old.lines("audit", "rows", "two"))
    (row,) = old.lines("audit", "search", "ann10201")
    assert row["generations"] == ["one", "two", "draft"]
    assert old("audit", "forget", row["row_id"], "--purge").code == 0
    assert not [path for path in walk_files(old.home) if b"ann10201" in path.read_bytes()]
    assert [old("receipt", old.run_folder(name)).code for name in ("one", "two")] == [0, 0]


@pytest.mark.slow
def test_its_generations_are_reused_finished_and_continued(old):
    before = digest_directory(old.run_folder("two"))
    assert all(old.make("two", "--until", "packed_shards", data="dreams").json["reused"].values())
    assert digest_directory(old.run_folder("two")) == before
    assert old("eval", "recipe.yaml", "--checkpoint", old.run_folder("draft") / "checkpoint").json
    made = old.make("three", data=write_day(old.dreams, 3)).json
    assert (made["starts_from"], made["gate"]["champion"]) == ("two", "two")


def test_it_is_reproduced_from_its_shards_or_after_gc_from_its_sources(old):
    def reproduce():
        result = json.loads(old("reproduce", "one", "--json").out)
        assert result["identical"] or result["environment_changes"]
        return result["assets"]["checkpoint"]["again"]

    from_shards = reproduce()
    assert old("rollback").code == old("rollback").code == old("gc", "--keep", 0).code == 0
    assert not list(old.run_folder("one").glob("shards/*.tar"))
    assert reproduce() == from_shards
    assert all(row["messages"] for row in old.lines("audit", "rows", "one"))
