"""ledger.jsonl: each decision as a signed statement about the line before it.

A chain cannot show that its end was cut off, so its length, its last digest and a copy are also kept beside the key.
"""

import getpass
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import Field, ValidationError
from securesystemslib.signer import Key

from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.hashing import SUBJECT_MARK, digest_bytes, digest_file, digest_json
from mindxtrain_assets.core.home import config_folder, lock_in
from mindxtrain_assets.core.models import Frozen, read_model
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.provenance.signing.envelope import BadSignature, Statement, open_signed, sign, subject_of
from mindxtrain_assets.provenance.signing.keys import not_yet_trusted, signer, trusted_keys, untrusted_keys_of
from mindxtrain_assets.provenance.signing.tombstones import identify

Kind = Literal[
    "promotion", "rollback", "tombstone", "purge", "gc", "serve", "stop", "register", "publish", "review", "anchor",
    "payment", "repair", "restore", "canary", "withdrawal", "pointers",
]  # fmt: skip
SIGNATURE = "manifest.dsse.json"


class Entry(Frozen):
    number: int
    at: str
    user: str
    kind: Kind
    generation: str | None = None
    row_id: str | None = None
    reason: str = ""
    details: dict[str, Any] = Field(default_factory=dict)

    def __str__(self) -> str:
        model, detail = self.generation or "the base model", self.details.get
        whose = "subject" if (self.row_id or "").startswith(SUBJECT_MARK) else "row"
        what = {
            "promotion": f"promoted {self.generation}{' by force' * bool(self.details.get('forced'))}",
            "rollback": f"rolled back from {self.details.get('previous')} to {model}",
            "canary": f"made {model} a canary for {detail('share', 0):.0%} of the users",
            "withdrawal": f"withdrew the canary {model}",
            "pointers": f"recorded where {model} is listed",
            "tombstone": f"forgot the {whose} {self.row_id}",
            "purge": f"purged the {whose} {self.row_id}",
            "gc": f"freed files of {len(self.details.get('bytes', ()))} generations",
            "serve": f"served {model} as {detail('model')} on {detail('place')}",
            "stop": f"stopped serving {model} on {detail('place')}",
            "register": f"made {detail('model')} mindX's fallback",
            "publish": f"published {model}{' by force' * bool(detail('promotion_bypassed'))}",
            "review": f"reviewed {self.generation or 'a motion'}: {'; '.join(detail('objections') or ['approved'])}",
            "anchor": f"anchored {self.generation or 'a search'} on chain {detail('chain_id')}",
            "payment": f"took the payment {detail('tx_id')} for {self.generation}",
            "repair": f"repaired the ledger, losing {detail('lines_lost')} of its lines",
            "restore": f"restored the backup of {detail('made_at')}",
        }[self.kind]
        what += f" in {detail('request')}" if detail("request") else ""
        return f"{self.at} {self.user} {what}" + (f": {' '.join(self.reason.split())}" if self.reason else "")


class _Head(Frozen):
    schema_version: Literal["1"] = "1"
    entries: int
    last: str
    witnesses: dict[str, str]
    """The signatures that the store held. Once all are gone, the store at this path is another one."""


def _user() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return f"uid {os.getuid()}"


class DamagedLedger(GateError):
    """Lines were changed, moved or lost."""


def lines_of(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines() if path.exists() else []


_opened: dict[tuple[bytes, str], Statement] = {}


def _open_line(line: bytes, trusted: list[Key], keys: str) -> Statement:
    """Checks a signature once for the same trusted `keys`, as every stage of a run reads the whole ledger."""
    if (line, keys) not in _opened:
        _opened[line, keys] = open_signed("ledger", line, trusted)
    return _opened[line, keys]


class Ledger:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.path = home / "ledger.jsonl"
        self.head_path = config_folder() / "ledgers" / f"{digest_bytes(os.fsencode(home.resolve()))[:32]}.json"
        self.copy_path = self.head_path.with_suffix(".jsonl")

    def locked(self) -> FileLock:
        """Hold it from reading what a decision rests on until that decision is appended."""
        return lock_in(self.home, ".ledger")

    def _damaged(self, what: str) -> DamagedLedger:
        return DamagedLedger(f"The ledger is damaged, so the gate is closed: {what}.\nRun `mindxtrain audit repair`.")

    def _head(self) -> _Head | None:
        return read_model(_Head, self.head_path, "ledger head") if self.head_path.exists() else None

    def known_length(self) -> int:
        """How many entries the last ledger at this path had."""
        return head.entries if (head := self._head()) else 0

    def binding_head(self) -> _Head | None:
        if (head := self._head()) is None:
            return None
        signatures = {self.home / "runs" / name / SIGNATURE: digest for name, digest in head.witnesses.items()}
        return head if any(path.exists() and digest_file(path) == each for path, each in signatures.items()) else None

    def _refuse_an_untrusted(self, line: bytes) -> None:
        for path, key in untrusted_keys_of(self.home).items():
            with suppress(BadSignature):
                open_signed("ledger", line, [key])
                raise GateError(f"The ledger is {not_yet_trusted(path)}")

    def checked(self, lines: list[bytes]) -> Iterator[Entry]:
        """Raises DamagedLedger at the first damage, after the entries before it."""
        trusted = trusted_keys() if lines else []
        keys = digest_json([[key.keyid, key.to_dict()] for key in trusted])
        for number, (before, line) in enumerate(zip([b"", *lines], lines, strict=False), 1):
            try:
                statement = _open_line(line, trusted, keys)
                entry = Entry(**statement.predicate)
            except BadSignature as error:
                self._refuse_an_untrusted(line)
                raise self._damaged(f"line {number} {error}") from None
            except ValidationError:
                raise GateError(f"{self.path}:{number} was written by a later release. Upgrade mindxtrain.") from None
            if entry.number != number or statement.subject != subject_of("previous", before):
                raise self._damaged(f"line {number} does not follow the line before it")
            yield entry

    def entries(self) -> Iterator[Entry]:
        head = self.binding_head()  # Read first: a writer extends the ledger, then the head.
        yield from self.checked(lines := lines_of(self.path))
        if head and (len(lines) < head.entries or digest_bytes(lines[head.entries - 1]) != head.last):
            raise self._damaged(f"it had {head.entries} entries, and the last of them is gone")

    def entry(self, kind: str, reason: str = "", **fields: Any) -> Entry:
        """It gets its number when it is written."""
        given = {"number": 0, "at": timestamp(), "user": _user(), "kind": kind, "reason": redact(reason)}
        return Entry.model_validate(given | fields)

    def extended(self, lines: list[bytes], entries: Sequence[Entry]) -> list[bytes]:
        lines, own = list(lines), signer(self.home)
        for entry in entries:
            before = subject_of("previous", lines[-1] if lines else b"")
            predicate = entry.model_dump(mode="json") | {"number": len(lines) + 1}
            lines.append(sign("ledger", before, predicate, own).strip().encode())
        return lines

    def write(self, lines: list[bytes]) -> None:
        """Replaces the file whole, so that neither a crash nor a full disk leaves half a line. Hold the lock."""
        identify(self.home)
        write_atomic(self.path, data := b"\n".join(lines) + b"\n")
        witnesses = {path.parent.name: digest_file(path) for path in self.home.glob(f"runs/*/{SIGNATURE}")}
        head = _Head(entries=len(lines), last=digest_bytes(lines[-1]), witnesses=witnesses)
        write_atomic(self.head_path, head.model_dump_json())
        write_atomic(self.copy_path, data)

    def append_all(self, entries: Sequence[Entry]) -> int:
        """Returns the number of the last."""
        with self.locked():
            list(self.entries())
            self.write(lines := self.extended(lines_of(self.path), entries))
        return len(lines)

    def append(self, kind: Kind, reason: str = "", **fields: Any) -> Entry:
        entry = self.entry(kind, reason, **fields)
        return entry.model_copy(update={"number": self.append_all([entry])})
