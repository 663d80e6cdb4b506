"""Remembers what mindxtrain made, by digest, so that it replaces, deletes and signs nothing else.

The marks lie beside the signing key. Losing them loses no data: an output then counts as the user's.
"""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import replacing
from mindxtrain_assets.core.hashing import digest_bytes, digest_file
from mindxtrain_assets.core.home import config_folder


def _marks(what: str) -> Path:
    return config_folder() / "made" / "1" / digest_bytes(os.fsencode(what))[:32]


def remember(what: str, digest: str) -> None:
    with suppress(OSError):  # A container may have nowhere to keep it.
        _marks(what).mkdir(parents=True, exist_ok=True)
        (_marks(what) / digest).touch()


def digests_made(what: str) -> set[str]:
    """Every digest that `what` had when we made it."""
    return {mark.name for mark in _marks(what).glob("*")}


def _output(command: str, path: Path) -> str:
    return f"{command} {path.resolve()}"


def is_output_of(command: str, path: Path) -> bool:
    """Whether the file is as `command` wrote it there."""
    return path.is_file() and digest_file(path) in digests_made(_output(command, path))


def check_replaceable(path: Path, *commands: str) -> None:
    """Passes where there is no file, or the unchanged output of one of the commands."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if os.path.lexists(path) and not any(is_output_of(command, path) for command in commands):
        raise InputError(
            f"{path} exists, and is not what `{commands[0]}` left there. Name another place, or add --force."
        )


def write_outputs(command: str, files: Mapping[Path, bytes | Path], force: bool = False) -> None:
    """Writes a command's result where the user asked: all files, or none if one would replace the user's work.

    Each is given as its bytes, or as a file to copy.
    """
    digests = {path: digest_file(new) if isinstance(new, Path) else digest_bytes(new) for path, new in files.items()}
    for path, digest in digests.items():
        if path.is_dir() or not (force or (path.is_file() and digest_file(path) == digest)):
            check_replaceable(path, command)
    for path, new in files.items():
        with replacing(path) as partial:
            shutil.copyfile(new, partial) if isinstance(new, Path) else partial.write_bytes(new)
        remember(_output(command, path), digests[path])
