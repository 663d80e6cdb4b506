"""The signing key and the keys that are trusted. Both lie outside the home that they vouch for.

A home carries the public keys that signed it, in `keys/`. Those show that it is intact, never that it is trusted.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from securesystemslib.signer import CryptoSigner, Key, Signature, SSlibKey

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import beside, sync, write_atomic
from mindxtrain_assets.core.home import config_folder, is_writable, make_private, shown
from mindxtrain_assets.core.text import decode

KEYS = "keys"
_read_with: ContextVar[tuple[Key, ...]] = ContextVar("keys that a home is read with", default=())


class _P256Signer(CryptoSigner):
    """Takes its nonces by RFC 6979, so that the same release is the same bytes, as with Ed25519."""

    def __init__(self, private: ec.EllipticCurvePrivateKey) -> None:
        super().__init__(private)
        self._private = private

    def sign(self, payload: bytes) -> Signature:
        signed = self._private.sign(payload, ec.ECDSA(hashes.SHA256(), deterministic_signing=True))
        return Signature(self.public_key.keyid, signed.hex())


def _is_usable(key: Any) -> bool:
    return isinstance(key, Ed25519PrivateKey | Ed25519PublicKey) or isinstance(
        getattr(key, "curve", None), ec.SECP256R1
    )


def is_p256(key: Key) -> bool:
    return key.scheme == "ecdsa-sha2-nistp256"


def key_path() -> Path:
    return Path(os.environ.get("MINDXTRAIN_SIGNING_KEY") or config_folder() / "signing-key.pem").expanduser().absolute()


def _public_path() -> Path:
    return key_path().with_name(f"{key_path().stem}.pub")


def public_pem(key: Key) -> str:
    if is_p256(key):
        return str(key.keyval["public"])
    public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key.keyval["public"]))
    return public.public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo).decode()


def _keep_public(key: Key, folder: Path) -> Path:
    if not (path := folder / f"{key.keyid[:16]}.pub").exists():
        write_atomic(path, public_pem(key))
    return path


def _create(path: Path) -> None:
    """Of two processes that create the key at once, the first to link it wins."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    private, partial = ec.generate_private_key(ec.SECP256R1()), beside(path)
    try:
        partial.touch(mode=0o600)
        partial.write_bytes(private.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
        sync(partial)
        with suppress(FileExistsError):
            os.link(partial, path)
            write_atomic(_public_path(), public_pem(SSlibKey.from_crypto(private.public_key())))
    finally:
        partial.unlink(missing_ok=True)


def _read_private(path: Path) -> CryptoSigner:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if _is_usable(key := pem.load_pem_private_key(path.read_bytes(), None)):
            return _P256Signer(key) if isinstance(key, ec.EllipticCurvePrivateKey) else CryptoSigner(key)
    raise InputError(
        f"{path} is not a P-256 or Ed25519 private key in PEM form without a passphrase. "
        "Restore it, or make a new one with `mindxtrain key rotate`."
    )


def _refuse_a_key_in(home: Path) -> None:
    if key_path().resolve().is_relative_to(home.resolve()):
        raise InputError(
            f"The signing key {key_path()} lies in the store, so whoever can alter a run could sign it again. "
            f"Set MINDXTRAIN_SIGNING_KEY to a file outside {home}."
        )


def own_signer(home: Path) -> CryptoSigner:
    """The key is made on first use, but never in place of one that was lost."""
    _refuse_a_key_in(home)
    was_made = _public_path().exists()  # Asked first: a process that makes the key writes this file last.
    if not key_path().exists():
        if was_made:
            raise InputError(
                f"The private key {key_path()} is missing. Restore it from your backup, or make a new one with "
                "`mindxtrain key rotate`. What it signed still verifies."
            )
        _create(key_path())
    return _read_private(key_path())


def signer(home: Path) -> CryptoSigner:
    """For signing something in the home, which then carries the public key."""
    own = own_signer(home)
    make_private(home)
    _keep_public(own.public_key, home / KEYS)
    return own


def read_public_key(path: Path) -> Key:
    if not path.is_file():
        raise InputError(f"{path}: no such public key file. The signer gets one from `mindxtrain key`.")
    text = "\n".join(filter(None, map(str.strip, decode(path.read_bytes(), str(path)).splitlines())))
    with suppress(ValueError, UnsupportedAlgorithm):
        if _is_usable(key := pem.load_pem_public_key(text.encode())):
            return SSlibKey.from_crypto(key)
    raise InputError(
        f"{path} is not a P-256 or Ed25519 public key in PEM form. The signer gets one from `mindxtrain key`."
    )


def _own_public_keys() -> list[Key]:
    """The public half is enough to verify, also once the private half is lost."""
    keys: list[Key] = []
    with suppress(InputError):
        keys.append(read_public_key(_public_path()))
    with suppress(InputError) if keys else nullcontext():
        if key_path().exists():
            keys.append(_read_private(key_path()).public_key)
    return keys


def keys_of_this_user() -> list[Key]:
    """The user's own, and those in `trusted/`."""
    return _own_public_keys() + [read_public_key(path) for path in sorted(config_folder().glob("trusted/*.pub"))]


def trusted_keys() -> list[Key]:
    return [*keys_of_this_user(), *_read_with.get()]


def trust(key: Key) -> Path:
    return _keep_public(key, config_folder() / "trusted")


def carry(home: Path, key_ids: set[str]) -> None:
    """Gives a home the public keys of signatures that it already holds."""
    for key in keys_of_this_user():
        if key.keyid in key_ids:
            _keep_public(key, home / KEYS)


def untrusted_keys_of(home: Path) -> dict[Path, Key]:
    """The keys that a home carries and this user does not trust, by their files."""
    carried = {path: read_public_key(path) for path in sorted(home.glob(f"{KEYS}/*.pub"))}
    trusted = {key.keyid for key in keys_of_this_user()} if carried else set()
    return {path: key for path, key in carried.items() if key.keyid not in trusted}


def signs_for(home: Path) -> bool:
    """Whether this user has a private key, and trusts all that signed the home. A webserver's pod has none."""
    return key_path().exists() and not untrusted_keys_of(home)


def not_yet_trusted(carried: Path) -> str:
    """Completes "… is "."""
    return (
        f"signed by the key {carried.stem}, which is not yet trusted. If its owner confirms that id, run "
        f"`mindxtrain key trust {shlex.quote(shown(carried))}`."
    )


@contextmanager
def reading_with(keys: Sequence[Key]) -> Iterator[None]:
    """Lets a question be answered from what these keys signed. No decision may be taken within it."""
    token = _read_with.set(tuple(keys))
    try:
        yield
    finally:
        _read_with.reset(token)


def rotate(home: Path) -> Key:
    """Makes a new signing key. The old one stays trusted, and its private half is set aside, not deleted."""
    _refuse_a_key_in(home)
    with suppress(InputError):  # A private key that cannot be read gives no public one.
        for key in _own_public_keys():
            trust(key)
    for path in (key_path(), _public_path()):
        if path.exists():
            number = len(list(path.parent.glob("*.retired-*"))) + 1
            path.rename(path.with_name(f"{path.name}.retired-{number}"))
    return (signer if (home / KEYS).is_dir() and is_writable(home) else own_signer)(home).public_key
