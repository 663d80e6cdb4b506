import json
import shutil

import pytest

from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.core.hashing import digest_directory
from mindxtrain_assets.model.encoding.shards import read_shards
from mindxtrain_assets.registry.audit import database, row_tables
from tests.fleet import QUIRK, write_day
from tests.support import holding


@pytest.fixture(scope="module")
def quirky(history):
    (row,) = history.lines("audit", "search", QUIRK.upper())
    return row


def test_rows_are_those_in_the_shards_of_the_whole_line(history):
    rows = history.lines("audit", "rows", "two")
    in_shards = {s.row_id for name in ("one", "two") for s in read_shards(history.run_folder(name) / "shards")}
    assert {row["row_id"] for row in rows if row["split"] == "train"} == in_shards
    assert {row["split"] for row in rows} == {"train", "holdout", "newest"}
    for row in rows:
        (place,) = row["sources"]
        assert list(read_jsonl(history.dreams / place["file"]))[place["line"] - 1]["messages"] == row["messages"]


def test_trace_follows_a_row_into_descendants(history, quirky):
    traced = history("audit", "trace", quirky["row_id"][:10], "--json").json
    assert traced["generations"] == quirky["generations"] == ["one", "two"]
    assert traced["sources"] == [{"file": "ltm/ann/20260101_015959_training.jsonl", "line": 1}]
    held_out = next(row for row in history.lines("audit", "rows", "two") if row["split"] == "holdout")
    assert history("audit", "trace", held_out["row_id"], "--json").json["generations"] == []


@pytest.mark.slow
def test_inherited_rows_outlive_their_source_files(fleet, quirky):
    shutil.rmtree(fleet.dreams)
    assert fleet.make("three", "--until", "checkpoint", data=write_day(fleet.dreams, 3)).code == 0
    (row,) = (row for row in fleet.lines("audit", "rows", "three") if row["row_id"] == quirky["row_id"])
    assert (row["inherited_from"], row["sources"], row["messages"][0]["content"]) == ("one", quirky["sources"], QUIRK)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rows", "twoo"], "Did you mean two"),
        (["rows", "../x"], "cannot name a generation"),
        (["trace", "' or 1=1 --"], "is not a row id"),
        (["forget", "0" * 32], "has read the row"),
        (["search", " "], "empty"),
        (["sql", "select nothing"], "The tables are"),
        (["sql", "drop table generations"], "read-only"),
        (["sql", ""], "empty"),
    ],
)
def test_bad_input(history, arguments, message):
    result = history("audit", *arguments)
    assert (result.code, message in result.err) == (1, True)


def test_diff(history):
    found = history("audit", "diff", "one", "two", "--json").json
    assert found["rows"]["only_b"] == sorted(row["row_id"] for row in history.first_trained_by("two"))
    assert (found["rows"]["only_a"], len(found["sources"]["only_b"]), found["recipe"]) == ([], 4, {})
    assert "checkpoint" in found["assets"] and "base_model" not in found["assets"]
    shown = history("audit", "diff", "one", "two")
    assert "holdout_loss/answer_loss" in shown.out and "own hold-out" in shown.err


def test_the_report_is_self_contained_and_row_text_stays_text(fleet, monkeypatch):
    monkeypatch.setattr("mindxtrain_assets.registry.audit.report.SHOWN_ROWS", 1000)
    assert fleet("audit", "report", "two").code == 0
    page = (fleet.home / "reports" / "two.html").read_text()
    assert "&lt;script&gt;alert" in page
    assert not [part for part in ("<script", "src=", "href=") if part in page]
    assert read_json(fleet.run_folder("two") / "manifest.json")["blake3"]["checkpoint"] in page
    assert "better against one" in page and page.count("<svg") == 3

    (fleet.run_folder("two") / "learned.json").write_text("{}")
    assert fleet("audit", "report", "two").code == 2
    assert "changed: learned.json" in (fleet.home / "reports" / "two.html").read_text()


def test_the_database_follows_the_store_and_is_rebuilt_from_it(fleet, quirky):
    query = f"select name, state from generations join learned_rows on name = generation where row_id = '{quirky['row_id']}' order by 1"  # noqa: E501
    assert fleet.lines("audit", "sql", query)[1] == {"name": "two", "state": "champion"}
    fleet("rollback")
    expected = fleet.lines("audit", "sql", query)
    assert expected[0] == {"name": "one", "state": "champion"}
    shutil.rmtree(fleet.home / "dagster")
    (fleet.home / "lineage.duckdb").write_text("not a database")
    assert fleet.lines("audit", "sql", query) == expected


def test_the_database_reads_only_changed_generations_and_equals_a_rebuilt_one(fleet, monkeypatch, tmp_path):
    def contents():
        names = [*database.TABLES, *(f"spans.{table}" for table in row_tables.BY_SPANS)]
        return {name: database.query(fleet.home, f"from {name} order by all") for name in names}

    def read_to_catch_up():
        read.clear()
        caught_up, names = contents(), list(read)
        database.rebuild(fleet.home)
        assert caught_up == contents()
        return names

    read, read_one = [], row_tables.RowTables._read
    monkeypatch.setattr(row_tables.RowTables, "_read", lambda self, run: read.append(run.name) or read_one(self, run))
    database.rebuild(fleet.home)
    assert fleet("rollback").code == 0 and read_to_catch_up() == []
    fleet.run_folder("two").rename(tmp_path / "away")
    assert read_to_catch_up() == []
    (tmp_path / "away").rename(fleet.run_folder("two"))
    assert read_to_catch_up() == ["two"]
    assert fleet("gc", "--keep", 0).code == 0 and read_to_catch_up() == ["shuffled", "one", "two"]


@pytest.mark.slow
def test_a_purge_erases_the_text_for_good_and_receipts_say_so(fleet, quirky):
    assert fleet.make("draft", "--until", "packed_shards", data=write_day(fleet.dreams, 3)).code == 0
    assert {path.parts[0] for path in holding(fleet.home, "DROP TABLE x")} == {"runs", "sources", "cache"}
    assert set(fleet("audit", "forget", quirky["row_id"], "--purge", "--json").json["erased"]) == {
        "one",
        "two",
        "draft",
    }
    assert holding(fleet.home, "DROP TABLE x") == holding(fleet.home, "a secret answer") == []
    assert quirky["row_id"] not in {s.row_id for s in read_shards(fleet.run_folder("one") / "shards")}
    for name in ("one", "two"):
        result = fleet("receipt", fleet.run_folder(name), "--json")
        assert result.json["purged"] == [quirky["row_id"]] and "was purged from" in result.err
    assert fleet("audit", "trace", quirky["row_id"], "--json").json["generations"] == ["one", "two"]
    assert [r["row_id"] for r in fleet.lines("audit", "rows", "two") if r["messages"] is None] == [quirky["row_id"]]
    assert "purge has erased" in fleet("reproduce", "one").err

    assert fleet.make("draft", "--until", "dream_corpus").json["rows"]["set_aside"]["tombstoned"] == 1
    assert holding(fleet.home, "DROP TABLE x") == []
    next(fleet.run_folder("one").glob("amendments/*")).unlink()
    assert fleet("receipt", fleet.run_folder("one")).code == 2


def test_an_interrupted_purge_is_reported_and_can_be_finished(fleet, quirky, monkeypatch):
    def sync(path):
        if path.name == "corpus":
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr("mindxtrain_assets.registry.audit.purge.sync", sync)
        assert "No space left" in fleet("audit", "forget", quirky["row_id"], "--purge").err
    assert "purge was interrupted" in fleet("receipt", fleet.run_folder("one")).err
    assert fleet("audit", "forget", quirky["row_id"], "--purge").code == 0
    assert (fleet("receipt", fleet.run_folder("one")).code, holding(fleet.home, "DROP TABLE x")) == (0, [])


@pytest.mark.slow
def test_reproduce_gives_the_same_bytes_and_changes_nothing(fleet, monkeypatch):
    shutil.rmtree(fleet.dreams)
    before = digest_directory(fleet.run_folder("two"))
    result = fleet("reproduce", "two", "--json").json
    assert result["identical"] and next(iter(result["assets"])) == "dream_snapshot"
    assert digest_directory(fleet.run_folder("two")) == before

    monkeypatch.setattr("mindxtrain_assets.stages.checkpoint.weights.set_seed", lambda _: None)
    result = fleet("reproduce", "one", "--json")
    differing = json.loads(result.out)["assets"]["checkpoint"]["differing_files"]
    assert (result.code, differing) == (2, ["checkpoint/adapter_model.safetensors"])
