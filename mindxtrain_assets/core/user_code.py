"""Finds what a `module:name` reference names, and digests the code of those that users wrote."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.hashing import digest_file, digest_listing


def resolve(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(import_module(module), name)


def load_users(reference: str, key: str) -> Any:
    """As `resolve`, with an error that names the recipe key."""
    try:
        return resolve(reference)
    except Exception as error:  # Importing runs the user's code.
        raise InputError(
            f"{key}: cannot load {reference}: {type(error).__name__}: {first_line(error)}\n"
            "Write package.module:name, and install the package or put its folder on PYTHONPATH."
        ) from None


def code_digest(reference: str) -> str:
    """Covers every Python file of the top-level package, since one module may call another."""
    top = sys.modules[reference.partition(":")[0].partition(".")[0]]
    if not hasattr(top, "__path__"):
        return digest_file(Path(str(top.__file__)))
    files = ((folder, path) for folder in map(Path, top.__path__) for path in folder.rglob("*.py") if path.is_file())
    return digest_listing({path.relative_to(folder).as_posix(): digest_file(path) for folder, path in files})


def code_digests(references: tuple[str, ...], key: str) -> dict[str, str]:
    """External digests for a cache key, and through it for the receipt."""
    for reference in references:
        load_users(reference, key)
    return {f"the code of {reference}": code_digest(reference) for reference in references}
