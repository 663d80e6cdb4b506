"""A disk that runs full: noticing it, and keeping back the little room that it takes to free more."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mindxtrain_assets.core.errors import MAKE_ROOM
from mindxtrain_assets.core.files import write_atomic

FULL_BYTES = 16 * 2**20
"""SQLite cannot even read on a disk with no room, so a disk counts as full a little before that."""
_RESERVE, _RESERVE_BYTES = "reserve", 2**20
_NO_ROOM = re.compile("No space left on device|disk is full|Disk quota exceeded")


def is_full(folder: Path, least: int = FULL_BYTES) -> bool:
    with suppress(OSError):
        usage = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists()))
        return usage.total > 0 and usage.free < least  # Some network file systems report no size at all.
    return False


def is_for_want_of_room(error: BaseException, home: Path) -> bool:
    """SQLite, DuckDB and safetensors each have an error class of their own, and only its text tells."""
    return bool(_NO_ROOM.search(str(error))) or ("disk I/O error" in str(error) and is_full(home))


@contextmanager
def blaming_a_full_disk(folder: Path) -> Iterator[None]:
    """Of a failed write, PyTorch says only "unexpected pos". Look before the scratch files are cleared."""
    try:
        yield
    except RuntimeError as error:
        if is_full(folder, _RESERVE_BYTES):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        raise


def with_fix(message: str) -> str:
    return f"{message}\n{MAKE_ROOM}" if _NO_ROOM.search(message) and MAKE_ROOM not in message else message


def keep_reserve(home: Path) -> None:
    """Enough for a second copy of the ledger and some signatures. Random, so that no file system compresses it."""
    reserve, ledger = home / _RESERVE, home / "ledger.jsonl"
    with suppress(OSError):
        needed = ledger.stat().st_size if ledger.exists() else 0
        if not is_full(home) and not (reserve.exists() and reserve.stat().st_size > needed + _RESERVE_BYTES // 2):
            write_atomic(reserve, os.urandom(needed + _RESERVE_BYTES))


def draw_on_reserve(home: Path) -> None:
    """For what must work on a full disk, and has to sign before it acts."""
    if is_full(home):
        (home / _RESERVE).unlink(missing_ok=True)
