import shutil
import subprocess
import sys
import tarfile

import pytest

from mindxtrain_assets.core.hashing import digest_directory
from mindxtrain_assets.provenance.signing.ledger import Ledger
from tests.fleet import Fleet
from tests.support import holding

QUIRK = "DROP TABLE x"
STATES = {"shuffled": "not promoted", "one": "former champion", "two": "champion"}


@pytest.fixture
def backup(fleet, tmp_path):
    assert fleet("backup", tmp_path / "home.tar", "--json").json["generations"] == sorted(STATES)
    return tmp_path / "home.tar"


def test_another_machine_restores_it_whole_once_it_trusts_the_key(fleet, backup, tmp_path, monkeypatch):
    assert (backup.stat().st_mode & 0o077, b"PRIVATE KEY" in backup.read_bytes()) == (0, False)
    (key := tmp_path / "key.pub").write_text(fleet("key").out)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    new = Fleet(tmp_path / "new")
    assert ((refused := new("restore", backup)).code, "not trusted" in refused.err) == (2, True)
    assert new("restore", backup, "--trust", key, "--json").json["restored"] == sorted(STATES)
    assert new.states() == STATES
    assert digest_directory(new.home / "runs") == digest_directory(fleet.home / "runs")
    assert [entry.kind for entry in Ledger(new.home).entries()] == ["promotion", "promotion", "restore"]
    assert list(new.home.glob("dagster/history/runs/*.db")) and new("rollback").code == 0


@pytest.mark.parametrize("where", ["over the home", "after it was deleted", "elsewhere"])
@pytest.mark.slow
def test_a_row_that_was_purged_since_stays_purged(fleet, backup, where):
    (row,) = fleet.lines("audit", "search", QUIRK)
    assert fleet("audit", "forget", row["row_id"], "--purge").code == 0
    if where != "over the home":
        shutil.rmtree(fleet.home)
        fleet = Fleet(fleet.home.with_name("other")) if where == "elsewhere" else fleet
    assert fleet("restore", backup).code == 0
    assert holding(fleet.home, QUIRK) == holding(fleet.home, "a secret answer") == []
    assert fleet.states() == STATES | {"one": "tainted", "two": "tainted"}
    assert fleet("receipt", fleet.run_folder("two"), "--json").json["purged"] == [row["row_id"]]


def test_what_was_published_or_paid_since_is_still_known_after_the_home_is_lost(fleet, backup):
    Ledger(fleet.home).append("publish", generation="two")
    assert fleet("rollback").code == 0
    shutil.rmtree(fleet.home)
    assert "rollbacks are lost" in fleet("restore", backup).err
    assert [entry.kind for entry in Ledger(fleet.home).entries()][2:] == ["publish", "restore"]


def test_it_mends_what_is_lost_freed_or_damaged_and_keeps_later_decisions(fleet, backup):
    assert fleet("rollback").code == fleet("gc", "--keep", 0).code == 0
    shutil.rmtree(fleet.run_folder("shuffled"))
    (fleet.run_folder("one") / "checkpoint" / "mine.txt").write_text("my notes")
    assert fleet("restore", backup, "--json").json["restored"] == sorted(STATES)
    assert fleet.states() == STATES | {"one": "champion", "two": "rolled back"}
    assert not [name for name in STATES if fleet("receipt", fleet.run_folder(name), "--json").json["freed"]]
    assert fleet("restore", backup, "--json").json["restored"] == []
    assert fleet("gc").code == 0 and holding(fleet.home, "my notes")


def test_a_generation_that_is_being_made_is_left_out_and_not_waited_for(fleet, tmp_path):
    assert fleet.make("draft", "--until", "recipe").code == 0
    script = "import sys, filelock\nwith filelock.FileLock(sys.argv[1]): print(flush=True); sys.stdin.read()"
    argv = [sys.executable, "-c", script, fleet.home / "locks" / "draft.lock"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as busy:
        busy.stdout.readline()
        made = fleet("backup", tmp_path / "busy.tar", "--json").json
    assert (made["being_made"], made["generations"]) == (["draft"], sorted(STATES))


def test_one_generation_for_an_auditor_verifies_by_itself(history, tmp_path, monkeypatch):
    assert history("backup", tmp_path / "one.tar.gz", "--generation", "one").code == 0
    with tarfile.open(tmp_path / "one.tar.gz") as tar:
        tar.extractall(theirs := tmp_path / "theirs", filter="data")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    auditor = Fleet(theirs)
    assert auditor("receipt", auditor.run_folder("one"), "--trust", *theirs.glob("keys/*")).code == 0
    assert len(auditor.lines("audit", "search", QUIRK)) == 1 and not auditor.run_folder("two").exists()


def test_bad_input(fleet, backup, cli, first, tmp_path):
    data, new = backup.read_bytes(), Fleet(tmp_path / "new")
    (tmp_path / "cut.tar").write_bytes(data[: len(data) // 2])
    (tmp_path / "altered.tar").write_bytes(data.replace(QUIRK.encode(), QUIRK.lower().encode()))
    for program, arguments, code, text in (
        (fleet, ["backup", backup], 1, "exists"),
        (fleet, ["backup", fleet.home / "in.tar"], 1, "lies in the home"),
        (new, ["backup", tmp_path / "empty.tar"], 1, "no generation"),
        (new, ["restore", tmp_path / "absent.tar"], 1, "no such backup"),
        (new, ["restore", fleet.recipe], 1, "no backup"),
        (new, ["restore", tmp_path / "cut.tar"], 1, "cut short"),
        (new, ["restore", tmp_path / "altered.tar"], 2, "is damaged"),
        (cli, ["restore", backup], 4, "another home"),
    ):
        result = program(*arguments)
        assert (result.code, text in result.err) == (code, True), (arguments, result.err)
    assert not (new.home / "runs").exists() and backup.read_bytes() == data
