import os
import subprocess
import sys

import pytest

from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.provenance.signing.ledger import Ledger
from tests.support import Program


@pytest.fixture
def ledger(tmp_path):
    (tmp_path / "runs" / "g").mkdir(parents=True)
    (tmp_path / "runs" / "g" / "manifest.dsse.json").write_text("a witness")
    ledger = Ledger(tmp_path)
    for row in "abc":
        ledger.append("tombstone", "why\nnot", row_id=row)
    return ledger


@pytest.mark.parametrize("kept", [[1, 2], [0, 2], [1, 0, 2], [0, 1, 1, 2], [0, 1], []])
def test_lines_that_are_removed_moved_or_repeated_are_damage(ledger, kept):
    lines = ledger.path.read_bytes().splitlines(keepends=True)
    ledger.path.write_bytes(b"".join(lines[number] for number in kept))
    with pytest.raises(GateError, match="damaged"):
        ledger.append("tombstone", row_id="d")


def test_a_changed_byte_is_damage(ledger):
    original = ledger.path.read_bytes()
    for at in range(0, len(original) - 1, 23):
        ledger.path.write_bytes(original[:at] + bytes([original[at] ^ 1]) + original[at + 1 :])
        with pytest.raises(GateError, match="damaged"):
            list(ledger.entries())


def test_a_full_disk_leaves_it_as_it_was(ledger, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(OSError, match="No space"):
        patched.setattr(os, "fsync", full)
        ledger.append("tombstone", row_id="d")
    assert [entry.row_id for entry in ledger.entries()] == ["a", "b", "c"]


def test_concurrent_writers_lose_nothing(ledger):
    script = """
import pathlib, sys
from mindxtrain_assets.provenance.signing.ledger import Ledger
for n in range(10):
    Ledger(pathlib.Path(sys.argv[1])).append("tombstone", row_id=f"{sys.argv[2]}{n}")
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, ledger.home, name]) for name in "wxyz"]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert len({entry.row_id for entry in ledger.entries()}) == 43


def test_a_reason_keeps_no_secret(ledger):
    assert ledger.append("tombstone", "leaked hf_" + "a" * 30, row_id="d").reason == "leaked [redacted]"


@pytest.mark.parametrize("has_its_copy", [True, False])
@pytest.mark.parametrize("harm", ["a changed byte", "lost bytes", "garbage", "a removed line", "a cut end"])
def test_a_repair_loses_no_tombstone_and_is_recorded(tmp_path, harm, has_its_copy):
    program, rows = Program(tmp_path / "home"), [letter * 32 for letter in "abc"]
    (program.run_folder("g")).mkdir(parents=True)
    (program.run_folder("g") / "manifest.dsse.json").write_text("a witness")
    ledger = Ledger(program.home)
    for row in rows:
        ledger.append("tombstone", row_id=row)
    if harm in ("garbage", "a removed line", "a cut end"):
        assert program("status").code == 0  # Any command keeps the tombstones beside the key.
    first, middle, last = ledger.path.read_bytes().splitlines(keepends=True)
    harmed = {
        "a changed byte": [first, middle.replace(b"ey", b"ez", 1), last],
        "lost bytes": [first, middle[:30] + middle[37:], last],
        "garbage": [first, b"\xff\0\n", last],
        "a removed line": [first, last],
        "a cut end": [first, middle],
    }[harm]
    ledger.path.write_bytes(b"".join(harmed))
    if not has_its_copy:
        ledger.copy_path.unlink()
    assert "audit repair" in program("status").err
    repaired = program("audit", "repair", "--json").json
    assert repaired["lines_lost"] == (0 if has_its_copy else 1)
    assert (program.home / repaired["replaced"]).read_bytes() == b"".join(harmed)
    entries = list(ledger.entries())
    assert sorted(entry.row_id or entry.kind for entry in entries) == [*rows, "repair"]
    assert program("audit", "repair", "--json").json == {"repaired": False}
