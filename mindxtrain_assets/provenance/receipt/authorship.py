"""Tells what mindxtrain made from what only claims to be, or claims not to be."""

from contextlib import suppress
from pathlib import Path

from mindxtrain_assets.core import made
from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.provenance.record import Record
from mindxtrain_assets.provenance.signing.ledger import SIGNATURE, Ledger

_NEVER_IN_1X = (
    SIGNATURE, "lineage", "amendments", "snapshot", "learned.json", "base_model.json", "parent.json", "tombstones.json",
    "curation.json",
)  # fmt: skip


def note_generation(folder: Path, manifest: str) -> None:
    made.remember(f"generation {folder.resolve()}", digest_bytes(manifest.encode()))


def is_a_generation(folder: Path) -> bool:
    """By what it holds, by what its home says of it, or by the mark that signing it left beside the key."""
    folder = folder.resolve()
    if any((folder / name).exists() for name in _NEVER_IN_1X) or made.digests_made(f"generation {folder}"):
        return True
    if folder.parent.name != "runs":
        return False
    home = folder.parent.parent
    with suppress(GateError):
        if any(each.kind == "promotion" and each.generation == folder.name for each in Ledger(home).entries()):
            return True
    return (home / "gates" / folder.name).exists()


def note_record(record: Record) -> None:
    made.remember(f"artifact {record.key}", digest_bytes(record.to_json().encode()))


def is_as_made(record: Record) -> bool:
    """False of a record that was edited, to match other files or to give other figures, after we wrote it.

    One that was made under another configuration folder left no mark here, and passes.
    """
    known = made.digests_made(f"artifact {record.key}")
    return not known or digest_bytes(record.to_json().encode()) in known
