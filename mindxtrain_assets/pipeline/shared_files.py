"""`sources/`: the copies of source files that generations share through hard links."""

import os
from collections.abc import Collection
from pathlib import Path

from filelock import FileLock

from mindxtrain_assets.core.home import lock_in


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
