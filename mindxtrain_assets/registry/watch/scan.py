"""The watched files by name, size and time alone, which is all that most ticks need."""

import os
from dataclasses import dataclass

from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.data.sources import data_root, source_paths
from mindxtrain_assets.recipe.data import Data


@dataclass(frozen=True)
class Scan:
    stamps: dict[str, str]
    """Each path, with a text that changes when the file does."""
    fingerprint: str
    last_change: float
    """From ctime, which a copy that keeps modification times cannot set back."""


def scan(data: Data) -> Scan:
    stamps, newest = {}, 0
    for path in source_paths(data, data_root(data)):
        try:
            status = os.stat(path)  # noqa: PTH116  (a Path for each file would double the time)
        except FileNotFoundError:
            stamps[path] = "gone"
            continue
        stamps[path] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        newest = max(newest, status.st_ctime_ns)
    listing = "\0".join(f"{path}\0{stamps[path]}" for path in sorted(stamps))
    return Scan(stamps, digest_bytes(os.fsencode(listing)), newest / 1e9)
