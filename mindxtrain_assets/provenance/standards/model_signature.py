"""An OpenSSF model signature (OMS 1.0): a Sigstore bundle around a signed list of a folder's SHA-256 digests."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from securesystemslib.signer import Signer

from mindxtrain_assets.core.files import to_json_line
from mindxtrain_assets.core.hashing import walk_files
from mindxtrain_assets.provenance.signing.envelope import STATEMENT_TYPE, envelope_of
from mindxtrain_assets.provenance.signing.keys import is_p256, public_pem

MODEL_SIGNATURE = "model.sig"
NEEDS_P256 = "An OpenSSF model signature needs a P-256 key, and yours is Ed25519. `mindxtrain key rotate` makes one."


def _sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def model_signature(folder: Path, name: str, signer: Signer, ignored: Collection[str] = ()) -> str | None:
    """None for a key of another kind. A verifier passes over the `ignored` names, which must not exist yet."""
    if not is_p256(signer.public_key):
        return None
    digests = {path.relative_to(folder).as_posix(): _sha256(path) for path in sorted(walk_files(folder))}
    method = {"method": "files", "hash_type": "sha256", "allow_symlinks": False}
    statement = {
        "_type": STATEMENT_TYPE,
        "subject": [{"name": name, "digest": {"sha256": hashlib.sha256(b"".join(digests.values())).hexdigest()}}],
        "predicateType": "https://model_signing/signature/v1.0",
        "predicate": {
            "serialization": method | {"ignore_paths": sorted([MODEL_SIGNATURE, *ignored])},
            "resources": [
                {"name": file, "algorithm": "sha256", "digest": each.hex()} for file, each in digests.items()
            ],
        },
    }
    hint = hashlib.sha256(public_pem(signer.public_key).encode()).hexdigest()
    return to_json_line(
        {
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
            "verificationMaterial": {"publicKey": {"hint": hint}, "tlogEntries": []},
            "dsseEnvelope": envelope_of(statement, signer),
        }
    )
