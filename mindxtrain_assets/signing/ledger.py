"""ledger.jsonl: each decision as a signed statement about the line before it.

A chain cannot show that its end was cut off, so its length and last digest are also kept beside the key.
"""

import getpass
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import Field, ValidationError

from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.hashing import digest_bytes, digest_file
from mindxtrain_assets.core.models import Frozen, read_model
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.signing.envelope import BadSignature, open_signed, sign, subject_of
from mindxtrain_assets.signing.keys import config_folder, signer, trusted_keys

Kind = Literal[
    "promotion", "rollback", "tombstone", "purge", "gc", "serve", "stop", "register", "publish", "review", "anchor",
    "payment",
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
        what = {
            "promotion": f"promoted {self.generation}{' by force' * bool(self.details.get('forced'))}",
            "rollback": f"rolled back from {self.details.get('previous')} to {model}",
            "tombstone": f"forgot the row {self.row_id}",
            "purge": f"purged the row {self.row_id}",
            "gc": f"freed files of {len(self.details.get('bytes', ()))} generations",
            "serve": f"served {model} as {detail('model')} on {detail('place')}",
            "stop": f"stopped serving {model} on {detail('place')}",
            "register": f"made {detail('model')} mindX's fallback",
            "publish": f"published {model}{' by force' * bool(detail('promotion_bypassed'))}",
            "review": f"reviewed {self.generation or 'a motion'}: {'; '.join(detail('objections') or ['approved'])}",
            "anchor": f"anchored {self.generation or 'a search'} on chain {detail('chain_id')}",
            "payment": f"took the payment {detail('tx_id')} for {self.generation}",
        }[self.kind]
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


class Ledger:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.path = home / "ledger.jsonl"
        self.head_path = config_folder() / "ledgers" / f"{digest_bytes(os.fsencode(home.resolve()))[:32]}.json"

    def locked(self) -> FileLock:
        """Hold it from reading what a decision rests on until that decision is appended."""
        (self.home / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.home / "locks" / ".ledger", is_singleton=True)

    def _lines(self) -> list[bytes]:
        return self.path.read_bytes().splitlines() if self.path.exists() else []

    def _damaged(self, what: str) -> GateError:
        return GateError(
            f"The ledger is damaged, so the gate is closed: {what}.\nRestore {self.path} from a backup. To accept a "
            f"shorter ledger, and lose the decisions after it, also delete {self.head_path}."
        )

    def _binding_head(self) -> _Head | None:
        if not self.head_path.exists():
            return None
        head = read_model(_Head, self.head_path, "ledger head")
        signatures = {self.home / "runs" / name / SIGNATURE: digest for name, digest in head.witnesses.items()}
        return head if any(path.exists() and digest_file(path) == each for path, each in signatures.items()) else None

    def entries(self) -> Iterator[Entry]:
        """Raises GateError at the first damage, after the entries before it."""
        head = self._binding_head()  # Read first: a writer extends the ledger, then the head.
        lines = self._lines()
        trusted = trusted_keys() if lines else []
        for number, (before, line) in enumerate(zip([b"", *lines], lines, strict=False), 1):
            try:
                statement = open_signed("ledger", line, trusted)
                entry = Entry(**statement.predicate)
            except BadSignature as error:
                raise self._damaged(f"line {number} {error}") from None
            except ValidationError:
                raise GateError(f"{self.path}:{number} was written by a later release. Upgrade mindxtrain.") from None
            if entry.number != number or statement.subject != subject_of("previous", before):
                raise self._damaged(f"line {number} does not follow the line before it")
            yield entry
        if head and (len(lines) < head.entries or digest_bytes(lines[head.entries - 1]) != head.last):
            raise self._damaged(f"it had {head.entries} entries, and the last of them is gone")

    def append(self, kind: Kind, reason: str = "", **fields: Any) -> Entry:
        with self.locked():
            number = len(list(self.entries())) + 1
            entry = Entry(number=number, at=timestamp(), user=_user(), kind=kind, reason=redact(reason), **fields)
            lines = self._lines()
            before = subject_of("previous", lines[-1] if lines else b"")
            lines.append(sign("ledger", before, entry.model_dump(mode="json"), signer(self.home)).strip().encode())
            # Rewritten whole, so that neither a crash nor a full disk leaves half a line.
            write_atomic(self.path, b"\n".join(lines) + b"\n")
            witnesses = {path.parent.name: digest_file(path) for path in self.home.glob(f"runs/*/{SIGNATURE}")}
            head = _Head(entries=number, last=digest_bytes(lines[-1]), witnesses=witnesses)
            write_atomic(self.head_path, head.model_dump_json())
        return entry
