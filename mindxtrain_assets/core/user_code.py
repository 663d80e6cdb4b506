"""Finds what a `module:name` reference names, and digests the code of those that users wrote."""

import sys
import time
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

import psutil

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.hashing import digest_file, digest_listing

_CODE_OF = "the code of "
_LOADED_AT: dict[str, float] = {}


def resolve(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(import_module(module), name)


def _top_of(reference: str) -> str:
    return reference.partition(":")[0].partition(".")[0]


def _source_files(top: str) -> dict[str, Path]:
    """Every Python file of an imported top-level package, since one module may call another."""
    module = sys.modules[top]
    if not hasattr(module, "__path__"):
        return {"": Path(str(module.__file__))}
    files = ((folder, path) for folder in map(Path, module.__path__) for path in folder.rglob("*.py") if path.is_file())
    return {path.relative_to(folder).as_posix(): path for folder, path in files}


def _unload_if_edited(top: str) -> None:
    """A notebook keeps what it has imported. The receipt would then name the new code, while the old code ran."""
    loaded_at = _LOADED_AT.get(top) or psutil.Process().create_time()
    _LOADED_AT[top] = time.time()
    if top in sys.modules and any(path.stat().st_ctime > loaded_at for path in _source_files(top).values()):
        for name in [name for name in sys.modules if _top_of(name) == top]:
            del sys.modules[name]
        invalidate_caches()


def load_users(reference: str, key: str) -> Any:
    """As `resolve`, from the files as they are now, and with an error that names the recipe key."""
    if (top := _top_of(reference)) == "__main__":
        raise InputError(f"{key}: a receipt cannot name {reference}. Move it to a module of its own.")
    try:
        if top != _top_of(__name__):
            _unload_if_edited(top)
        return resolve(reference)
    except Exception as error:  # Importing runs the user's code.
        raise InputError(
            f"{key}: cannot load {reference}: {type(error).__name__}: {first_line(error)}\n"
            "Write package.module:name, and install the package or put its folder on PYTHONPATH."
        ) from None


def code_digest(reference: str) -> str:
    digests = {name: digest_file(path) for name, path in _source_files(_top_of(reference)).items()}
    return digests.get("") or digest_listing(digests)


def code_digests(references: tuple[str, ...], key: str) -> dict[str, str]:
    """External digests for a cache key, and through it for the receipt."""
    for reference in references:
        load_users(reference, key)
    return {f"{_CODE_OF}{reference}": code_digest(reference) for reference in references}


def refuse_other_code(external_digests: dict[str, str]) -> None:
    """For a pod, whose image may hold another version of a user's package than the one that the receipt will name."""
    references = tuple(name.removeprefix(_CODE_OF) for name in external_digests if name.startswith(_CODE_OF))
    for name, digest in code_digests(references, "in the pod").items():
        if digest != external_digests[name]:
            raise InputError(f"In the pod, {name} differs from the control plane's. Install one version in both.")
