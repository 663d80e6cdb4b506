"""Rows that a released version read otherwise stay forgotten, and can still be purged from what it stored.

`forgetful/` has a home that the named commit made from `rows/`. It purged the row about Zoe, forgot the one about Yan,
and kept the one about Xia. Each has another id today.
"""

import shutil
import tarfile
from pathlib import Path

import pytest

from mindxtrain_assets.core.files import read_jsonl
from tests.fleet import Fleet, write_recipe
from tests.support import holding, sets


@pytest.fixture
def old(tmp_path, monkeypatch, model_dir):
    with tarfile.open(Path(__file__).with_name("forgetful") / "4bcf1fb.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    fleet = Fleet(tmp_path / "forgetful")
    shutil.move(tmp_path / "rows", fleet.dreams)
    write_recipe(fleet.recipe, model_dir)
    assert fleet("key", "trust", tmp_path / "forgetful.pub").code == 0
    return fleet


def fates(fleet, name, **changes):
    assert fleet.make(name, "--until", "dream_corpus", *sets(data__holdout__share=0, **changes)).json
    return [
        line["fate"]
        for line in sorted(read_jsonl(fleet.run_folder(name) / "corpus" / "ledger.jsonl"), key=lambda x: x["line"])
    ]


@pytest.mark.slow
def test_rows_that_were_forgotten_under_their_old_ids_stay_forgotten(old):
    tombstones = old("status", "--json").json["tombstones"]
    assert fates(old, "new") == ["tombstoned", "tombstoned", "train", "train", "train"]
    assert not {row["row_id"] for row in read_jsonl(old.run_folder("new") / "snapshot" / "rows.jsonl")} & {*tombstones}
    assert holding(old.home, "Zoe") == []
    (only_new,) = old.lines("audit", "search", "She knows")
    assert old("audit", "forget", only_new["row_id"], "--purge").code == 0
    assert holding(old.home, "Ask Xia") == []


@pytest.mark.slow
def test_a_row_stays_forgotten_when_its_fields_are_mapped_otherwise(old):
    (old.dreams / "awkward.jsonl").write_text(
        "".join(f'{{"q": "Who is {n}?", "a": "{n}!", "b": "{n}."}}\n' for n in "VW")
    )
    assert fates(old, "by_a", data__fields__prompt="q", data__fields__answer="a") == ["train", "train"]
    assert old("audit", "forget", old.lines("audit", "search", "Who is V")[0]["row_id"], "--purge").code == 0
    assert fates(old, "by_b", data__fields__prompt="q", data__fields__answer="b") == ["tombstoned", "train"]
    assert holding(old.home, "Who is V") == []
