"""The signing key and the keys that are trusted. Both lie outside the store that they vouch for."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from securesystemslib.signer import CryptoSigner, Key, SSlibKey

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import beside, sync, write_atomic
from mindxtrain_assets.core.text import decode


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "mindxtrain").absolute()


def key_path() -> Path:
    return Path(os.environ.get("MINDXTRAIN_SIGNING_KEY") or config_folder() / "signing-key.pem").expanduser().absolute()


def public_pem(private: Ed25519PrivateKey) -> str:
    return private.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo).decode()


def _create(path: Path) -> None:
    """Of two processes that create the key at once, the first to link it wins."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    private, partial = Ed25519PrivateKey.generate(), beside(path)
    try:
        partial.touch(mode=0o600)
        partial.write_bytes(private.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
        sync(partial)
        with suppress(FileExistsError):
            os.link(partial, path)
            write_atomic(path.with_name(f"{path.stem}.pub"), public_pem(private))
    finally:
        partial.unlink(missing_ok=True)


def _read_private(path: Path) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := pem.load_pem_private_key(path.read_bytes(), None), Ed25519PrivateKey):
            return key
    raise InputError(
        f"{path} is not an Ed25519 private key in PEM form without a passphrase. "
        "Restore it, or make one with `openssl genpkey -algorithm ed25519`."
    )


def private_key(home: Path) -> Ed25519PrivateKey:
    """Made on first use."""
    path = key_path()
    if path.resolve().is_relative_to(home.resolve()):
        raise InputError(
            f"The signing key {path} lies in the store, so whoever can alter a run could sign it again. "
            f"Set MINDXTRAIN_SIGNING_KEY to a file outside {home}."
        )
    if not path.exists():
        _create(path)
    return _read_private(path)


def signer(home: Path) -> CryptoSigner:
    return CryptoSigner(private_key(home))


def read_public_key(path: Path) -> Key:
    if not path.is_file():
        raise InputError(f"{path}: no such public key file. The signer gets one from `mindxtrain key`.")
    text = "\n".join(filter(None, map(str.strip, decode(path.read_bytes(), str(path)).splitlines())))
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(key := pem.load_pem_public_key(text.encode()), Ed25519PublicKey):
            return SSlibKey.from_crypto(key)
    raise InputError(f"{path} is not an Ed25519 public key in PEM form. The signer gets one from `mindxtrain key`.")


def trusted_keys(named: Sequence[Path] = ()) -> list[Key]:
    """The named keys alone. Without any: this user's own, and those in `trusted/`."""
    if named:
        return [read_public_key(path) for path in named]
    own: list[Key] = [SSlibKey.from_crypto(_read_private(key_path()).public_key())] if key_path().exists() else []
    return own + [read_public_key(path) for path in sorted(config_folder().glob("trusted/*.pub"))]
