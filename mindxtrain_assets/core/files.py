"""JSON files, and writes that are whole or absent after a crash: write beside, fsync, rename.

A file that gc has packed is read as if it were there.
"""

import io
import json
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.packs import pack_with, read_stored

MANY_FILES = 1000
_ONE_LINE = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def sync(path: Path) -> None:
    """Flushes one file or directory entry list to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(directory: Path) -> None:
    folders = list(os.walk(directory))
    if sys.platform == "linux" and sum(len(names) for _, _, names in folders) > MANY_FILES:
        return os.sync()  # Linux waits for it, and it costs one journal commit in place of one a file.
    for parent, _, names in folders:
        for name in names:
            sync(Path(parent, name))
        sync(Path(parent))


def beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a place to write a file or a folder. If the block ends well, that takes the path's place, whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = beside(path)
    try:
        yield partial
        sync_tree(partial) if partial.is_dir() else sync(partial)
        partial.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True) if partial.is_dir() else partial.unlink(missing_ok=True)
    sync(path.parent)


def write_atomic(path: Path, data: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data.encode() if isinstance(data, str) else data)


def link_or_copy(source: Path, target: Path) -> None:
    """Shares a file through a hard link, or copies it where the file system has none."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def to_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)


def to_json_line(value: Any) -> str:
    return _ONE_LINE.encode(value) + "\n"


def write_json(path: Path, value: Any) -> None:
    write_atomic(path, to_json(value) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(read_stored(path))


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    """For a stage's own output folder, which the store flushes and renames as a whole."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(map(to_json_line, rows))


def append_line(path: Path, value: Any) -> None:
    """For a short log. It is rewritten whole, so that neither a crash nor a full disk leaves half a line."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        lines = path.read_bytes().splitlines() if path.exists() else []
        write_atomic(path, b"\n".join([*lines, to_json_line(value).encode()]))


def read_jsonl(path: Path, parse: Callable[[bytes], Any] = json.loads) -> Iterator[Any]:
    with io.BytesIO(read_stored(path)) if pack_with(path) else path.open("rb") as file:
        yield from map(parse, file)
