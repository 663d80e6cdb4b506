"""gc packs an old generation's lists. Nothing is lost, and all that held of the loose files holds of the packed."""

import json
import shutil
import tarfile
import zipfile
from operator import itemgetter

import pytest

from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.core.hashing import digest_files
from mindxtrain_assets.core.packs import packed_files
from tests.fleet import write_day
from tests.support import holding, sets

NAMES = ("shuffled", "one", "two")
TABLES = ("source_files", "row_fates", "learned_rows")


@pytest.fixture(scope="module")
def all_packed(history, tmp_path_factory):
    fleet = history.copy_to(tmp_path_factory.mktemp("packed") / "fleet")
    assert fleet("rollback").code == fleet("rollback").code == fleet("gc", "--keep", 0).code == 0
    return fleet


@pytest.fixture
def packed(all_packed, tmp_path):
    return all_packed.copy_to(tmp_path / "packed")


def in_packs(home):
    archives = map(zipfile.ZipFile, home.glob("runs/*/packed/*"))
    return b"".join(archive.read(name) for archive in archives for name in archive.namelist())


def test_a_generation_adds_one_pack_without_text_and_links_the_others(all_packed):
    one, two = (sorted(all_packed.run_folder(name).glob("packed/*")) for name in ("one", "two"))
    assert (len(one), len(two)) == (2, 3) and all(old.samefile(new) for old, new in zip(one, two, strict=False))
    assert {"corpus/holdout.jsonl", "snapshot/rows.jsonl", "learned.json"} < {*packed_files(two[0].parent.parent)}
    assert b"20260101_020000" not in zipfile.ZipFile(two[-1]).read("snapshot/rows.jsonl")
    assert b"note ann" not in in_packs(all_packed.home)


def test_audits_answer_as_before(history, fleet, packed):
    row = history.first_trained_by("one")[0]["row_id"]
    questions = [("rows", "two", "--all"), ("search", "ANN102"), *(("sql", f"from {t} order by all") for t in TABLES)]
    for question in questions:
        assert packed.lines("audit", *question) == fleet.lines("audit", *question) != []
    for question in (("trace", row[:8]), ("diff", "one", "two")):
        assert packed("audit", *question, "--json").json == history("audit", *question, "--json").json


def test_the_tables_have_a_row_for_each_line_of_each_generation(history, packed):
    stored = [
        {"generation": name} | {key: line[key] for key in ("row_id", "file", "line", "fate")}
        for name in sorted(NAMES)
        for line in sorted(read_jsonl(history.run_folder(name) / "corpus/ledger.jsonl"), key=itemgetter("file", "line"))
    ]
    assert packed.lines("audit", "sql", "from row_fates order by generation, file, line") == stored


def test_a_copy_verifies_alone_until_a_pack_is_changed_missing_or_added(all_packed, tmp_path):
    alone = shutil.copytree(all_packed.run_folder("two"), tmp_path / "alone")
    assert all_packed("receipt", alone).code == 0
    for path in sorted(alone.glob("packed/*")):
        data = path.read_bytes()
        for changed in (data[:10] + bytes([data[10] ^ 1]) + data[11:], data + b"\0", None):
            path.write_bytes(changed) if changed else path.unlink()
            assert all_packed("receipt", alone).code == 2
        path.write_bytes(data)
    for name in ("000000.zip", "000004.zip"):
        added = shutil.copyfile(path, path.with_name(name))
        assert f"packed/{name}" in json.loads(all_packed("receipt", alone, "--json").out)["added"]
        added.unlink()


def test_unpacking_gives_the_same_bytes_and_the_next_gc_packs_them_again(history, packed):
    names = packed("gc", "--unpack", "two", "--json").json["unpacked"]
    assert names and digest_files(packed.run_folder("two"), *names) == digest_files(history.run_folder("two"), *names)
    assert packed("receipt", packed.run_folder("two")).code == packed("gc", "--keep", 0).code == 0
    assert (packed_files(packed.run_folder("two")), packed("receipt", packed.run_folder("two")).code) == (names, 0)


def test_a_gc_that_is_cut_off_loses_nothing(fleet, monkeypatch):
    def sync(_):
        raise OSError(28, "No space left on device")

    folder = fleet.run_folder("shuffled")
    with monkeypatch.context() as patched:
        patched.setattr("mindxtrain_assets.registry.packing.sync", sync)
        assert fleet("gc", "--keep", 0).code != 0
    assert (packed_files(folder), fleet("receipt", folder).code) == ([], 0)
    assert fleet("gc", "--keep", 0).code == fleet("receipt", folder).code == 0 and packed_files(folder)


@pytest.mark.parametrize("split", ["train", "holdout"])
@pytest.mark.slow
def test_a_purge_reaches_packed_generations_and_spares_the_other_files_of_the_hour(packed, split):
    before = packed.lines("audit", "rows", "one")
    row = next(row for row in before if row["split"] == split and "note" in row["messages"][0]["content"])
    text, file = row["messages"][0]["content"], row["sources"][0]["file"]
    assert {"one", "two"} <= set(packed("audit", "forget", row["row_id"], "--purge", "--json").json["erased"])
    for _ in ("as the purge left it", "packed again"):
        assert [packed("receipt", packed.run_folder(name)).code for name in NAMES] == [0, 0, 0]
        assert [path for path in holding(packed.home, text) if "shuffled" not in path.parts] == []
        assert packed("gc", "--keep", 0).code == 0
    assert text.encode() not in in_packs(packed.home)
    assert len(packed("gc", "--unpack", "one", "--json").json["unpacked"]) == 11
    assert [each for each in packed.lines("audit", "rows", "one") if each not in before] == [row | {"messages": None}]
    other = packed.dreams / file.replace(*(("ann", "bob") if "ann" in file else ("bob", "ann")))
    assert any(other.read_bytes() in path.read_bytes() for path in packed.run_folder("one").glob("snapshot/sources/*"))


def test_an_auditor_gets_a_generation_unpacked_and_a_backup_mends_a_pack(packed, tmp_path):
    assert packed("backup", tmp_path / "two.tar", "--generation", "two").code == 0
    with tarfile.open(tmp_path / "two.tar") as archive:
        archive.extractall(tmp_path / "auditor", filter="data")
    handed = tmp_path / "auditor" / "runs" / "two"
    assert (packed("receipt", handed).code, (handed / "packed").exists()) == (0, False)
    assert packed("backup", tmp_path / "all.tar").code == 0
    (packed.run_folder("two") / "packed" / "000002.zip").write_bytes(b"damaged")
    assert packed("restore", tmp_path / "all.tar", "--json").json["restored"] == ["two"]
    assert packed("receipt", packed.run_folder("two")).code == 0


@pytest.mark.slow
def test_a_packed_ancestor_can_be_champion_again_and_be_reproduced(fleet):
    quick = sets(train__schedule__epochs=1)
    assert fleet.make("three", *quick, data=write_day(fleet.dreams, 3)).code == 0
    assert fleet("promote", "three", "--force").code == fleet("gc", "--keep", 0).code == 0
    assert "learned.json" in packed_files(fleet.run_folder("one"))
    assert fleet("rollback", "--to", "one").code == fleet("serve", "--dry-run").code == 0
    assert fleet("reproduce", "one", "--json").json["identical"]
    shutil.rmtree(fleet.dreams)
    made = fleet.make("four", *quick, data=write_day(fleet.dreams, 4)).json
    assert (made["starts_from"], made["gate"]["champion"]) == ("one", "one")
