"""All that is stored can be found and purged, only that goes, and no older copy brings it back."""

import gzip
import json
import os
import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.core.hashing import digest_directory
from mindxtrain_assets.provenance.signing.ledger import Ledger
from tests.fleet import Fleet, write_day
from tests.support import chat, holding, sets, write_rows

QUIRK = "DROP TABLE x"
FILLER = [chat(f"question {number}", f"answer {number}") for number in range(3)]
LINES = "".join(json.dumps(row) + "\n" for row in FILLER)


@pytest.fixture(scope="module")
def quirky(history):
    return history.lines("audit", "search", QUIRK)[0]["row_id"]


@pytest.fixture
def fresh(history, tmp_path):
    shutil.copy(history.recipe, tmp_path)
    (tmp_path / "dreams").mkdir()
    return Fleet(tmp_path / "home")


def snapshot(fleet, name, data=None):
    return fleet.make(name, "--until", "dream_snapshot", data=data)


@pytest.mark.slow
def test_text_outside_the_rows_is_found_purged_and_not_stored_again(fresh):
    unread = chat("q", "a") | {"note": 'Zoë "one"\nx'}
    (fresh.dreams / "key.jsonl").write_text(json.dumps(unread) + "\n")
    (fresh.dreams / "cut.jsonl").write_text(LINES + '{"messages": "Zo\\u00eb two')
    (fresh.dreams / "wide.csv").write_bytes('prompt,completion\nq,a,"Zoë ""three"""\n'.encode("utf-16"))
    (fresh.dreams / "head.csv").write_text("prompt,completion,Zoë four\nq2,a2,\n")
    (fresh.dreams / "packed.jsonl.gz").write_bytes(gzip.compress(f"{LINES}Zoë five\n".encode()))
    pq.write_table(pa.table({"prompt": ["q3"], "completion": ["a3"], "by": ["Zoë six"]}), fresh.dreams / "t.parquet")
    write_rows(fresh.dreams / "clean.jsonl", FILLER)
    assert snapshot(fresh, "one").code == 0
    assert len(fresh.lines("audit", "search", 'zoë "one"\nx')) == len(fresh.lines("audit", "search", 'ë "three"')) == 1
    found = fresh.lines("audit", "search", "ZOË")
    assert sorted((row["sources"][0]["file"], row["sources"][0]["line"]) for row in found) == [
        ("cut.jsonl", 4), ("head.csv", 1), ("key.jsonl", 1), ("packed.jsonl.gz", 4), ("t.parquet", 1), ("wide.csv", 2),
    ]  # fmt: skip
    assert fresh("audit", "forget", *(row["row_id"][:12] for row in found), "--purge").code == 0
    assert [path.read_bytes() for path in fresh.home.glob("sources/*")] == []
    (fresh.dreams / "cut.jsonl").write_text(LINES + '{"messages": "Zo\\u00eb two\n' + LINES)
    assert snapshot(fresh, "two").code == 0
    assert [path.read_bytes() for path in fresh.home.glob("sources/*")] == [(fresh.dreams / "clean.jsonl").read_bytes()]


@pytest.mark.slow
def test_the_secret_that_stopped_a_run_is_purged(fresh):
    secret = "hf_" + "Ab3" * 12
    write_rows(fresh.dreams / "rows.jsonl", [*FILLER, chat("the token?", secret)])
    assert fresh.make("stopped", "--until", "dream_corpus", *sets(data__max_set_aside=0)).code == 1
    (row,) = fresh.lines("audit", "search", secret)
    assert (row["sources"], secret in row["excerpt"]) == ([{"file": "rows.jsonl", "line": 4}], False)
    assert fresh("audit", "forget", row["row_id"], "--purge").code == 0
    assert holding(fresh.home, secret) == []


def test_a_source_that_stops_the_snapshot_is_not_kept(fresh):
    (fresh.dreams / "rows.json").write_text('[\n{"messages": Zoe')
    assert snapshot(fresh, "stopped").code == 1
    assert holding(fresh.home, "Zoe") == []


@pytest.mark.slow
def test_of_files_with_one_name_only_those_that_hold_the_row_are_touched(fresh):
    whole = LINES + json.dumps(chat("who?", "Zoe, of course")) + "\n"
    for name, text in {"cut": whole[:-12], "whole": whole, "other": LINES + "{broken\n"}.items():
        (fresh.dreams / "rows.jsonl").write_text(text)
        assert snapshot(fresh, name).code == 0
    before = digest_directory(fresh.run_folder("other"))
    (row,) = fresh.lines("audit", "search", "Zoe, of course")
    assert set(fresh("audit", "forget", row["row_id"], "--purge", "--json").json["erased"]) == {"cut", "whole"}
    assert (holding(fresh.home, "Zoe"), digest_directory(fresh.run_folder("other"))) == ([], before)


def test_an_answer_that_only_a_model_gave_is_found_and_purged(fleet):
    said = max(
        (sample["base"]["text"] for sample in read_jsonl(fleet.run_folder("two") / "eval" / "samples.jsonl")), key=len
    )
    found = fleet.lines("audit", "search", said)
    assert {row["found_in"] for row in found} == {"a model's answer"}
    assert "two" in fleet("audit", "forget", *(row["row_id"] for row in found), "--purge", "--json").json["erased"]
    assert (fleet.lines("audit", "search", said), fleet.states()["two"]) == ([], "champion")
    assert fleet("receipt", fleet.run_folder("two")).code == 0


def test_a_backup_of_hard_links_is_named_and_keeps_nothing_in_the_home(fleet, quirky):
    assert snapshot(fleet, "linked").code == 0
    subprocess.run(["cp", "-al", fleet.home, backup := fleet.home.with_name("backup")], check=True)
    links = fleet("audit", "forget", quirky, "--purge", "--json").json["other_links"]
    assert holding(fleet.home, QUIRK) == []
    assert str(backup / "runs" / "one" / "corpus" / "train.jsonl") in links


@pytest.mark.parametrize("put_back", ["the ledger", "a run folder", "files of a run", "the home elsewhere"])
@pytest.mark.slow
def test_an_older_copy_undoes_no_purge(fleet, quirky, put_back):
    old = fleet.copy_to(fleet.home.parent.with_name("old"))
    assert fleet("audit", "forget", quirky, "--purge").code == fleet("status").code == 0
    if put_back == "the ledger":
        shutil.copy(old.home / "ledger.jsonl", fleet.home)
        Ledger(fleet.home).head_path.unlink()
    elif put_back == "the home elsewhere":
        fleet = old
    else:
        if put_back == "a run folder":
            shutil.rmtree(fleet.run_folder("one"))
        subprocess.run(["cp", "-af", f"{old.run_folder('one')}/.", fleet.run_folder("one")], check=True)
    assert fleet.states()["two"] == "tainted"
    assert holding(fleet.home, QUIRK) == holding(fleet.home, "a secret answer") == []
    assert fleet("receipt", fleet.run_folder("one"), "--json").json["purged"] == [quirky]
    assert [entry.row_id for entry in Ledger(fleet.home).entries() if entry.kind == "purge"] == [quirky]


def test_tombstones_follow_a_run_into_a_new_home_and_spare_an_unrelated_one(fleet, fresh, quirky):
    assert snapshot(fresh, "own", data=fleet.dreams).code == 0
    shutil.copytree(fleet.run_folder("one"), (moved := Fleet(fresh.home.with_name("moved"))).run_folder("one"))
    assert fleet("audit", "forget", quirky, "--purge").code == 0
    assert (moved.states(), holding(moved.home, QUIRK)) == ({"one": "tainted"}, [])
    assert fresh("status", "--json").json["tombstones"] == [] and holding(fresh.home, QUIRK)


def test_tainted_weights_are_known_under_any_name(fleet, quirky, tmp_path):
    copy = shutil.copytree(fleet.run_folder("two") / "checkpoint", tmp_path / "innocent")
    assert fleet("serve", fleet.recipe, "-c", copy, "--dry-run").code == 0
    assert fleet("audit", "forget", quirky).code == 0
    shutil.rmtree(fleet.run_folder("two"))
    os.rename(copy / "adapter_model.safetensors", copy / "renamed.safetensors")  # noqa: PTH104
    for refused in (
        fleet("serve", fleet.recipe, "-c", copy, "--dry-run"),
        fleet.make("laundered", "--until", "checkpoint", *sets(train__import_checkpoint=copy)),
    ):
        assert (refused.code, f"learned the forgotten row {quirky}" in refused.err) == (4, True)


@pytest.mark.slow
def test_one_command_forgets_the_rows_that_left_the_source(fleet, quirky):
    assert fleet("audit", "forget", "--departed", "two", "--json").json["row_ids"] == []
    assert (
        fleet.make(
            "three", "--until", "checkpoint", *sets(train__schedule__epochs=1), data=write_day(fleet.dreams, 3)
        ).code
        == 0
    )
    (fleet.dreams / "ltm" / "ann" / "20260101_015959_training.jsonl").unlink()
    assert fleet("audit", "forget", "--departed", "three", "--json").json["row_ids"] == [quirky]
    assert fleet.states()["two"] == "tainted"


def test_an_older_home_in_the_same_place_loses_the_text_even_before_its_ledger_is_repaired(fleet, quirky):
    old = fleet.copy_to(fleet.home.parent.with_name("old"))
    assert fleet("audit", "forget", quirky, "--purge").code == 0
    shutil.rmtree(fleet.home)
    old.home.rename(fleet.home)
    assert ("audit repair" in fleet("status").err, holding(fleet.home, QUIRK)) == (True, [])
    assert fleet("audit", "repair").code == 0 and fleet.states()["two"] == "tainted"


@pytest.mark.slow
def test_the_folders_that_mindx_makes_share_their_tombstones(history, quirky, tmp_path):
    def generation(folder, recipe):
        home = Fleet(tmp_path / folder / "out")
        return home, home(
            "run",
            history.recipe,
            "--data",
            history.dreams,
            "--name",
            f"mindx_fallback_{recipe}",
            "--until",
            "dream_snapshot",
        )

    first, _ = generation("one", "smoke")
    assert first("audit", "forget", quirky, "--purge").code == 0
    second, made = generation("two", "real")
    assert (made.code, holding(second.home, QUIRK)) == (0, [])
