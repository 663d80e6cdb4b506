"""BLAKE3 digests of bytes, files and directories, by the rules in docs/receipts.md."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from blake3 import blake3

LARGE_BYTES = 1 << 20
_CLOCK_TICK = 0.02
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)

SUBJECT_MARK = "00000000"
"""Begins the id of a subject, which otherwise has the form of a row's."""


def digest_bytes(data: bytes) -> str:
    return blake3(data).hexdigest()


def digest_json(value: Any) -> str:
    """The digest of a value's canonical JSON: sorted keys, no spaces, UTF-8."""
    return digest_bytes(_CANONICAL.encode(value).encode())


_run = ""
_known: dict[tuple[int, ...], str] = {}
_remembers = ContextVar("remembers", default=False)


@contextmanager
def hashing_once(run: str) -> Iterator[None]:
    """Within the blocks of one run, a large file is hashed again only if the file system says that it changed."""
    global _run
    if run != _run:
        _known.clear()
    _run, token = run, _remembers.set(True)
    try:
        yield
    finally:
        _remembers.reset(token)


def _identity(status: os.stat_result) -> tuple[int, ...]:
    """No program can set the change time back."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest_large(path: Path | str) -> str:
    """It is mapped, and hashed on all cores. The threads are its own, as a shared pool hangs in a fork."""
    return blake3(max_threads=os.cpu_count() or 1).update_mmap(path).hexdigest()


def digest_file(path: Path | str) -> str:
    with open(path, "rb") as file:  # noqa: PTH123
        if (status := os.fstat(file.fileno())).st_size < LARGE_BYTES:
            return digest_bytes(file.read())
        counts_whole_seconds = status.st_ctime_ns % 10**9 == 0
        if not _remembers.get() or counts_whole_seconds:
            return _digest_large(path)
        if (identity := _identity(status)) in _known:
            return _known[identity]
        if time.time() - status.st_ctime < _CLOCK_TICK:  # Another write within this tick would leave no trace.
            time.sleep(_CLOCK_TICK)
        digest = _digest_large(path)
        if _identity(Path(path).stat()) == identity:
            _known[identity] = digest
        return digest


def copy_read_only(source: Path, target: str) -> str:
    """Returns the digest of what it wrote, whatever became of the source meanwhile."""
    hasher = blake3()
    with source.open("rb", buffering=0) as old, open(target, "xb", opener=partial(os.open, mode=0o444)) as new:
        while block := old.read(1 << 16):
            hasher.update(block)
            new.write(block)
    return hasher.hexdigest()


def walk_files(directory: Path) -> Iterator[Path]:
    """Every file at any depth. Links to files count; linked directories are not entered."""
    for parent, _, names in os.walk(directory):
        yield from (path for name in names if (path := Path(parent, name)).is_file())


def _components(name: str) -> list[str]:
    return name.split("/")


def digest_files(root: Path, *entries: str) -> dict[str, str]:
    """Relative path to digest, for the named files and folders of `root`, or for all of it."""
    names: list[str] = []
    for path in [root / entry for entry in entries] or [root]:
        names += [path.relative_to(root).as_posix()] if path.is_file() else []
        # Plain strings, because a snapshot holds tens of thousands of files.
        for parent, _, files in os.walk(path):
            prefix = "".join(f"{part}/" for part in Path(parent).relative_to(root).parts)
            names += (prefix + name for name in files if os.path.isfile(f"{parent}/{name}"))  # noqa: PTH113
    return {name: digest_file(root if name == "." else f"{root}/{name}") for name in sorted(names, key=_components)}


def digest_listing(files: Mapping[str, str]) -> str:
    """The digest of a directory that holds these files. Paths sort component by component."""
    hasher = blake3()
    for name in sorted(files, key=_components):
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


def irregular_entries(root: Path, *entries: str) -> list[str]:
    """What no digest covers: linked folders, which a model loader would enter, dangling links, pipes and devices."""
    found = []
    for path in [root / entry for entry in entries] or [root]:
        below = (os.path.join(parent, name) for parent, *names in os.walk(path) for name in chain(*names))  # noqa: PTH118
        for each in chain([str(path)] if entries and os.path.lexists(path) else [], below):
            if not (os.path.isfile(each) or (os.path.isdir(each) and not os.path.islink(each))):  # noqa: PTH112, PTH113, PTH114
                found.append(Path(each).relative_to(root).as_posix())
    return sorted(found)


class HashingReader:
    """Hashes a file as someone else reads it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._hasher = file, blake3()

    def read(self, size: int = -1) -> bytes:
        self._hasher.update(block := self._file.read(size))
        return block

    def digest(self) -> str:
        return self._hasher.hexdigest()
