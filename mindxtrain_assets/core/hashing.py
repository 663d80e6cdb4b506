"""BLAKE3 digests of bytes, files and directories, by the rules in docs/receipts.md."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from blake3 import blake3


def digest_bytes(data: bytes) -> str:
    return blake3(data).hexdigest()


def digest_json(value: Any) -> str:
    """The digest of a value's canonical JSON: sorted keys, no spaces, UTF-8."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return digest_bytes(text.encode())


def digest_file(path: Path) -> str:
    hasher = blake3()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            hasher.update(block)
    return hasher.hexdigest()


def walk_files(directory: Path) -> Iterator[Path]:
    """Every file at any depth. Links to files count; linked directories are not entered."""
    for parent, _, names in os.walk(directory):
        yield from (path for name in names if (path := Path(parent, name)).is_file())


def digest_files(root: Path, *entries: str) -> dict[str, str]:
    """Relative path to digest, for the named files and folders of `root`, or for all of it."""
    found: list[Path] = []
    for path in [root / entry for entry in entries] or [root]:
        found += [path] if path.is_file() else walk_files(path)
    return {path.relative_to(root).as_posix(): digest_file(path) for path in sorted(found)}


def digest_listing(files: Mapping[str, str]) -> str:
    """The digest of a directory that holds these files. Paths sort component by component."""
    hasher = blake3()
    for name in sorted(files, key=lambda name: name.split("/")):
        hasher.update(os.fsencode(name) + b"\0" + files[name].encode() + b"\n")
    return hasher.hexdigest()


def digest_directory(directory: Path) -> str:
    return digest_listing(digest_files(directory))


def compare_files(expected: Mapping[str, str], actual: Mapping[str, str]) -> dict[str, list[str]]:
    """The paths that are changed, missing and added."""
    return {
        "changed": sorted(name for name in expected if name in actual and actual[name] != expected[name]),
        "missing": sorted(expected.keys() - actual.keys()),
        "added": sorted(actual.keys() - expected.keys()),
    }
