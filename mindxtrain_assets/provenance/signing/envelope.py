"""In-toto statements in DSSE envelopes."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import FormatError, VerificationError
from securesystemslib.signer import Key, Signer

from mindxtrain_assets.core.files import to_json_line
from mindxtrain_assets.core.hashing import digest_bytes

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"


class BadSignature(ValueError):
    """Completes a sentence that begins with the name of what was signed."""


@dataclass(frozen=True)
class Statement:
    subject: dict[str, Any]
    predicate: dict[str, Any]
    key_id: str


def subject_of(name: str, data: bytes) -> dict[str, Any]:
    """With SHA-256 too, which every in-toto tool knows."""
    return {"name": name, "digest": {"sha256": hashlib.sha256(data).hexdigest(), "blake3": digest_bytes(data)}}


def _predicate_type(kind: str) -> str:
    return f"urn:mindxtrain:{kind}:1"


def sign(kind: str, subject: Mapping[str, Any], predicate: Mapping[str, Any], signer: Signer) -> str:
    """One line of JSON."""
    statement = {
        "_type": STATEMENT_TYPE,
        "subject": [subject],
        "predicateType": _predicate_type(kind),
        "predicate": predicate,
    }
    return to_json_line(envelope_of(statement, signer))


def envelope_of(statement: Mapping[str, Any], signer: Signer) -> dict[str, Any]:
    envelope = Envelope(to_json_line(statement).encode(), PAYLOAD_TYPE, {})
    envelope.sign(signer)
    return dict(envelope.to_dict())


def open_signed(kind: str, data: bytes, trusted: list[Key]) -> Statement:
    try:
        envelope = Envelope.from_dict(json.loads(data))
        signers = sorted(envelope.signatures)
        envelope.pae()
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, FormatError):
        raise BadSignature("is not a DSSE envelope") from None
    if not signers:
        raise BadSignature("holds no signature")
    if not any(key.keyid in signers for key in trusted):
        raise BadSignature(
            f"is signed by the key {str(signers[0])[:16]!a}, which is not trusted. If you trust its owner, give their "
            "public key to `receipt --trust`, or to `mindxtrain key trust`"
        )
    try:
        key_id = next(iter(envelope.verify(trusted, threshold=1)))
    except VerificationError:
        raise BadSignature("has a signature that does not match its content") from None
    statement = json.loads(envelope.payload) if envelope.payload_type == PAYLOAD_TYPE else {}
    if (statement.get("_type"), statement.get("predicateType")) != (STATEMENT_TYPE, _predicate_type(kind)):
        raise BadSignature(f"is not a {kind} statement that this release can read")
    return Statement(statement["subject"][0], statement["predicate"], key_id)


def signers_of(paths: Iterable[Path]) -> set[str]:
    """The ids of the keys that the envelopes in these files name, one a line. Nothing is verified."""
    found: set[str] = set()
    for line in (line for path in paths for line in path.read_bytes().splitlines()):
        with suppress(ValueError, KeyError, TypeError):
            found.update(signature["keyid"] for signature in json.loads(line)["signatures"])
    return found
