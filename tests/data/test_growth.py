"""A new cycle costs only its own files."""

from operator import itemgetter

import pytest

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_directory
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.data import parsed
from mindxtrain_assets.data.bundles import Blobs
from mindxtrain_assets.data.rows import read_inherited
from mindxtrain_assets.data.sources import find_files
from mindxtrain_assets.pipeline.shared_files import ingest
from mindxtrain_assets.recipe.data import NO_FIELDS, Data
from tests.fleet import Fleet, write_day, write_recipe
from tests.support import chat, sets, write_rows


@pytest.mark.slow
def test_only_new_files_are_parsed_and_tokenized_and_the_rest_are_shared(tmp_path, model_dir):
    fleet = Fleet(tmp_path / "home")
    write_recipe(fleet.recipe, model_dir)

    def make(name):
        everything = sets(data__holdout__share=0, data__holdout__newest_cycle=False)
        assert fleet.make(name, "--until", "packed_shards", *everything).code == 0
        read, packed = (
            read_json(fleet.run_folder(name) / f"lineage/{a}.json") for a in ("dream_snapshot", "packed_shards")
        )
        return read["summary"]["files_parsed"], packed["summary"]["rows_tokenized"]

    write_day(fleet.dreams, 1)
    assert make("old") == (4, 64)
    write_rows(fleet.dreams / "ltm" / "ann" / "20260101_180000_training.jsonl", [chat("new", "row")])
    assert make("new") == (1, 1)
    old, new = ({path.stat().st_ino for path in fleet.run_folder(n).glob("snapshot/*/*")} for n in ("old", "new"))
    assert (len(old), len(new - old)) == (4, 2)
    assert len(read_json(fleet.run_folder("new") / "shards" / "index.json")["row_ids"]) == 65


def test_parts_are_the_same_from_workers_and_after_damage_to_a_kept_one(tmp_path, dreams, monkeypatch):
    files = find_files(Data(source="mindx_dreams", path=str(dreams)), dreams)
    listing, names = ingest(tmp_path, files, tmp_path)
    parts, blobs = parsed.in_parts(listing, itemgetter("file")), Blobs(tmp_path / "sources", names)

    def place(name, cache):
        parsing = parsed.Parsing(NO_FIELDS, frozenset(), (), ())
        return parsed.place_parts(parts, blobs, parsing, tmp_path / name, tmp_path / cache)

    assert place("alone", "cache") == 56
    expected = digest_directory(tmp_path / "alone")
    (kept := next((tmp_path / "cache" / parsed.PARSED).iterdir())).chmod(0o644)
    kept.write_text("{}\n")
    assert (place("mended", "cache"), place("again", "cache")) == (8, 0)
    monkeypatch.setattr(parsed, "PARALLEL_BYTES", 0)
    assert place("parallel", "empty") == 56
    assert {digest_directory(tmp_path / name) for name in ("mended", "again", "parallel")} == {expected}


def test_a_damaged_memo_is_worked_out_again(tmp_path):
    def through():
        memo = Memo(tmp_path, "upper", 1)
        assert dict(memo.through(["one", "two"], str, lambda new: [n.upper().encode() for n in new])) == {
            "one": b"ONE",
            "two": b"TWO",
        }
        return memo

    assert [through().computed for _ in range(2)] == [2, 0]
    path = through().path
    path.write_bytes(path.read_bytes().replace(b"ONE", b"OWE"))
    assert through().computed == 1
    path.write_text("not a database")
    assert [through().computed for _ in range(2)] == [2, 0]


def test_the_lookup_gets_the_newest_inherited_rows_of_each_agent(tmp_path):
    rows = [{"row_id": f"{n:032}", "agent": agent, "first_seen": None} for n, agent in enumerate("abaaba")]
    write_rows(tmp_path / "inherited.jsonl", rows)
    write_rows(tmp_path / "parsed" / "000000.jsonl", [{"row_id": row["row_id"]} | chat("q", "a") for row in rows])
    assert list(read_inherited(tmp_path, tmp_path)) == [row | chat("q", "a") for row in rows]
    assert [int(row["row_id"]) for row in read_inherited(tmp_path, tmp_path, most=3)] == [3, 4, 5]
