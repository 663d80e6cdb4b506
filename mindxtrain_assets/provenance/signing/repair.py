"""Mends a damaged ledger: from its copy beside the key, or else from the lines that still verify."""

import base64
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from securesystemslib.signer import Key

from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.core.files import read_json, write_atomic
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.provenance.signing.envelope import BadSignature, open_signed
from mindxtrain_assets.provenance.signing.keys import trusted_keys
from mindxtrain_assets.provenance.signing.ledger import DamagedLedger, Entry, Ledger, lines_of


def _is_signed(line: bytes, trusted: list[Key]) -> bool:
    with suppress(BadSignature):
        return bool(open_signed("ledger", line, trusted))
    return False


def _rows_named_in(line: bytes) -> set[str]:
    """Whatever can still be decoded of a damaged line. Lost bytes shift base64, so each offset is tried."""
    runs = (run[skip:] for run in re.findall(rb"[A-Za-z0-9+/]{40,}", line) for skip in range(4))
    texts = (base64.b64decode(run[: len(run) // 4 * 4]) for run in runs)
    return {row.decode() for text in texts for row in re.findall(rb'_id":"([0-9a-f]{32})"', text)}


def _rows_that_generations_knew(home: Path) -> tuple[set[str], set[str]]:
    """The forgotten rows, and the purged ones."""
    forgotten: set[str] = set()
    purged: set[str] = set()
    for path in home.glob("runs/*/tombstones.json"):
        with suppress(ValueError, KeyError, TypeError):
            forgotten.update(read_json(path)["row_ids"])
    for path in home.glob("runs/*/amendments/*.dsse.json"):
        with suppress(BadSignature):
            purged.update(open_signed("amendment", path.read_bytes(), trusted_keys()).predicate["row_ids"])
    return forgotten | purged, purged


def _whole_copy(ledger: Ledger, signed: list[bytes]) -> list[bytes] | None:
    """The copy beside the key, if it holds every line that is left."""
    with suppress(DamagedLedger):
        copy = lines_of(ledger.copy_path)
        if (signed or ledger.binding_head()) and set(signed) <= set(copy) and sum(1 for _ in ledger.checked(copy)):
            return copy
    return None


def set_aside(ledger: Ledger) -> str | None:
    """Keeps the ledger as it is now under another name, which it returns."""
    if not ledger.path.exists():
        return None
    name = f"ledger.{digest_bytes(data := ledger.path.read_bytes())[:16]}.replaced"
    write_atomic(ledger.home / name, data)
    return name


def repair(home: Path, reason: str = "") -> Entry | None:
    """Returns the entry that records the repair; None if the ledger is intact."""
    ledger = Ledger(home)
    with ledger.locked():
        with suppress(DamagedLedger):
            list(ledger.entries())
            return None
        trusted, lines = trusted_keys(), lines_of(ledger.path)
        signed = [line for line in lines if _is_signed(line, trusted)]
        forgotten, purged = _rows_that_generations_knew(home)
        details: dict[str, Any] = {"replaced": None, "lines_lost": 0}
        if mended := _whole_copy(ledger, signed):
            kept = list(ledger.checked(mended))
        else:
            if len(lines) > 1 and not signed:
                raise GateError(
                    f"No line of {ledger.path} is signed by a key that you trust, so a repair would keep nothing. "
                    "Restore your key, or trust the signer's with `mindxtrain key trust PUBLIC_KEY`."
                )
            read = (Entry(**open_signed("ledger", line, trusted).predicate) for line in dict.fromkeys(signed))
            kept = sorted(read, key=lambda entry: entry.number)
            damaged = [line for line in lines if line not in signed]
            forgotten.update(*map(_rows_named_in, damaged))
            details["lines_lost"] = max(len(damaged), ledger.known_length() - len(kept))
            mended = ledger.extended([], kept)
        details["replaced"] = set_aside(ledger)
        entry = ledger.entry("repair", reason, details=details)
        held = {(each.kind, each.row_id) for each in kept}
        again = [("tombstone", row) for row in sorted(forgotten)] + [("purge", row) for row in sorted(purged)]
        found = [
            ledger.entry(kind, "found by the repair", row_id=row) for kind, row in again if (kind, row) not in held
        ]
        ledger.write(ledger.extended(mended, [entry, *found]))
    return entry
