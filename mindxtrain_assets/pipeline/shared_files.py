"""`sources/`: the copies of source files that generations share through hard links."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from mindxtrain_assets.core.hashing import copy_read_only, digest_file
from mindxtrain_assets.core.home import lock_in
from mindxtrain_assets.data.sources import SourceFile, check_readable


def locked(home: Path) -> FileLock:
    """Hold it from storing a file until a snapshot links it, and while removing files."""
    return lock_in(home, ".sources")


def snapshots_in(home: Path) -> list[Path]:
    return sorted([*home.glob("runs/*/snapshot"), *home.glob("superseded/*/*/snapshot")])


def unused_sources(home: Path, among: Collection[str] | None = None) -> list[Path]:
    """Those that no snapshot in the home holds. A link count would not tell, since a backup may hold links too."""
    unused = {path.name for path in home.glob("sources/[!.]*")} if among is None else set(among)
    for snapshot in snapshots_in(home):
        if unused and (snapshot / "sources").is_dir():
            unused.difference_update(os.listdir(snapshot / "sources"))  # noqa: PTH208
    return [path for digest in sorted(unused) if (path := home / "sources" / digest).exists()]


def holds(home: Path, digest: str) -> bool:
    try:
        return digest_file(f"{home}/sources/{digest}") == digest
    except FileNotFoundError:
        return False


def ingest(home: Path, files: Iterable[SourceFile], scratch: Path) -> list[dict[str, Any]]:
    """Stores each file once, by content. mindX writes in place, so the digest is that of the copy.

    Nothing is flushed here: a stored file is hashed before each use, and flushed with the snapshot that links it.
    """
    folder, copy, listing = f"{home}/sources", str(scratch / "incoming"), []
    Path(folder).mkdir(parents=True, exist_ok=True)
    for file in files:
        check_readable(file.path)
        if not holds(home, digest := digest_file(file.path)):
            digest = copy_read_only(file.path, copy)
            os.replace(copy, f"{folder}/{digest}")  # noqa: PTH105  (a Path for each file would double the time)
        size = os.stat(f"{folder}/{digest}").st_size  # noqa: PTH116
        listing.append({"file": file.name, "agent": file.agent, "blake3": digest, "bytes": size})
    return listing


@contextmanager
def storing(home: Path) -> Iterator[None]:
    """Removes what no snapshot took in the end: the files of a run that stopped, and those with a purged row."""
    with locked(home):
        before = set(home.glob("sources/*"))
        try:
            yield
        finally:
            for path in unused_sources(home, [new.name for new in set(home.glob("sources/*")) - before]):
                path.unlink()
