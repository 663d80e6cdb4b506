"""What released versions stored still opens. Each archive is named for the commit that made it, and never changes.

It holds a tiny model, dreams, a recipe, the public key and a home with `one`, its child `two`, both promoted, and the
unfinished `draft`. Those in packed/ are the same after two rollbacks and `gc --keep 0`. Those in captured/ have a
P-256 key and the champion `one`; `two` learned captured calls, was a canary, and is tainted by an erased subject.
"""

import json
import math
import shutil
import tarfile
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from mindxtrain_assets.core.hashing import digest_directory, walk_files
from mindxtrain_assets.core.home import config_folder
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.pipeline.store import build_record
from mindxtrain_assets.registry.audit import reproduce as reproducing
from mindxtrain_assets.stages.catalog import STAGES
from tests.fleet import Fleet, write_day

ADAPTER = "adapter_model.safetensors"
HERE = Path(__file__).parent
RELEASED = pytest.mark.parametrize("old", [HERE / "c0f592f.tar.xz", HERE / "9357765.tar.xz"], indirect=True)
"""For the tests that train: the first release, and the formats of the last."""


@pytest.fixture(params=sorted(HERE.glob("*.tar.xz")), ids=lambda path: path.name)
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
def test_a_stage_whose_version_is_unchanged_keeps_its_cache_key_and_is_reused(old):
    """If this fails, raise the stage's version, or else every stored artifact of it is silently built again."""
    draft = RunFolder(old.home, "draft")
    same = {name for name, r in draft.records().items() if r.cache_key.stage_version == STAGES[name].version}
    for run in generations_in(old.home):
        for name, record in run.records().items():
            assert record.cache_key.digest == record.key
            if record.cache_key.stage_version == STAGES[name].version and "curation" in run.records():
                assert STAGES[name].settings_in(run.recipe()) == record.cache_key.settings, name
    made = old.make("twin", "--until", "packed_shards", data=draft.recipe().data.path).json
    expected = {"recipe": False, "base_model": False}  # The name is new, and the model's folder has moved.
    for name in made["digests"].keys() - expected.keys():
        inputs = {each.name: made["digests"][each.name] for each in STAGES[name].inputs}
        expected[name] = name in same and draft.record(name).cache_key.inputs == inputs
    assert expected["tombstones"] and {name: made["reused"][name] for name in expected} == expected


@pytest.mark.slow
@RELEASED
def test_its_generations_are_left_as_they_are_finished_and_continued(old):
    before = digest_directory(old.run_folder("two"))
    assert old.make("two", "--until", "packed_shards", data="dreams").code == 0
    assert digest_directory(old.run_folder("two")) == before
    scores = old("eval", "recipe.yaml", "--checkpoint", old.run_folder("draft") / "checkpoint").json
    assert 0 < scores["holdout_loss/answer_loss"] < math.log(640) + 1
    made = old.make("three", data=write_day(old.dreams, 3)).json
    assert (made["starts_from"], made["gate"]["champion"]) == ("two", "two")


@pytest.mark.slow
@RELEASED
def test_it_is_reproduced_from_its_shards_or_after_gc_from_its_sources(old, monkeypatch):
    again = {}

    def keeping_the_adapter(artifact, key, build, staging):
        record = build_record(artifact, key, build, staging)
        again.update(load_file(path) if (path := staging / "checkpoint" / ADAPTER).exists() else {})
        return record

    def reproduce():
        result = json.loads(old("reproduce", "one", "--json").out)
        return result["assets"]["checkpoint"]["again"]

    stored = load_file(old.run_folder("one") / "checkpoint" / ADAPTER)
    # Another CPU rounds otherwise, so the stored weights are compared by value and not by digest.
    monkeypatch.setattr(reproducing, "build_record", keeping_the_adapter)
    from_shards = reproduce()
    assert again.keys() == stored.keys() and max(abs(weight).max() for weight in again.values()) > 0.01
    assert max(abs(again[name] - stored[name]).mean() for name in stored) < 1e-4
    assert old("rollback").code == old("rollback").code == old("gc", "--keep", 0).code == 0
    assert not list(old.run_folder("one").glob("shards/*.tar"))
    assert reproduce() == from_shards
    assert all(row["messages"] for row in old.lines("audit", "rows", "one"))


@pytest.mark.parametrize("old", sorted(HERE.glob("packed/*.tar.xz")), indirect=True)
def test_a_packed_home_verifies_answers_audits_and_unpacks(old):
    assert not (old.run_folder("two") / "learned.json").exists() and old("receipt", old.run_folder("two")).code == 0
    rows = old.lines("audit", "rows", "two")
    assert rows and all(row["messages"] for row in rows)
    assert old("gc", "--unpack", "two").code == old("receipt", old.run_folder("two")).code == 0
    assert (old.run_folder("two") / "learned.json").exists() and old.lines("audit", "rows", "two") == rows


@pytest.mark.parametrize("old", sorted(HERE.glob("captured/*.tar.xz")), indirect=True)
def test_captured_calls_a_canary_pointers_and_proofs_open(old):
    assert old.states() == {"one": "champion", "two": "tainted"} and "withdrew the canary" in old("audit", "ledger").out
    assert [old("receipt", old.run_folder(name)).code for name in ("one", "two")] == [0, 0]
    assert old("dataset", "check", "out/captured", "--json").json["rows_read"] == 39
    assert old("pointers", "--json").json == {"asa": {"network": "testnet", "asset_id": 7}}
    assert not old("audit", "verify-proof", "proof.json", "--json").json["included"]
    assert old("audit", "verify-proof", "certificate.json", "--json").json["purged"]
