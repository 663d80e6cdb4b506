"""Stored source files. The small ones of an hour lie in one tar file, so that a generation links each hour once.

A lone file, and each member of a bundle, is named by its digest.
"""

import io
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from mindxtrain_assets.core.errors import MismatchError

ENDING = ".tar"
MEMBER_BYTES = 1 << 18
"""A larger file is stored alone."""
_BLOCK = 512
_HEADER = re.compile(rb"([0-9a-f]{64})\0{36}0000444\0(?:0000000\0){2}([0-7]{11})\0")
_AFTER_THE_SUM = (b"0" + bytes(100) + b"ustar\x0000").ljust(_BLOCK - 156, b"\0")
_FIXED_SUM = sum(_AFTER_THE_SUM) + 8 * ord(" ")


@dataclass(frozen=True)
class Copy:
    """One stored source file."""

    path: Path
    name: str
    """Its digest."""
    span: tuple[int, int] | None = None
    """Its offset and size, if `path` is a bundle."""

    def open(self, mode: str = "rb") -> io.BufferedReader:
        file = self.path.open("rb")
        if self.span is None:
            return file
        with file:
            file.seek(self.span[0])
            return io.BufferedReader(io.BytesIO(file.read(self.span[1])))

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()


def to_bundle(members: Mapping[str, bytes]) -> bytes:
    """A ustar archive without times or owners. `tarfile` takes longer for a header than the disk does for a dream."""
    blocks = []
    for digest, data in members.items():
        start = digest.encode() + bytes(36) + b"0000444\x000000000\x000000000\0%011o\0%011o\0" % (len(data), 0)
        blocks += [start, b"%06o\0 " % (sum(start) + _FIXED_SUM), _AFTER_THE_SUM, data, bytes(-len(data) % _BLOCK)]
    return b"".join([*blocks, bytes(2 * _BLOCK)])


def copies_in(path: Path) -> list[Copy]:
    """The members of a bundle, or else the file itself."""
    if path.suffix != ENDING:
        return [Copy(path, path.name)]
    data, at, copies = path.read_bytes(), 0, []
    while header := _HEADER.match(data, at):
        size = int(header[2], 8)
        copies.append(Copy(path, header[1].decode(), (at + _BLOCK, size)))
        at += _BLOCK + size + -size % _BLOCK
    if data[at:] != bytes(2 * _BLOCK):
        raise MismatchError(f"{path} is damaged. Restore it from a backup.")
    return copies


def without(path: Path, digests: Collection[str]) -> dict[str, bytes]:
    """The other members of a bundle."""
    return {copy.name: copy.read_bytes() for copy in copies_in(path) if copy.name not in digests}


class Blobs:
    """A folder of stored source files. `names` gives, for each digest, the file there that holds it."""

    def __init__(self, folder: Path, names: Mapping[str, str]) -> None:
        self.folder, self.names = folder, names
        self._copies: dict[str, Copy] = {}

    def copy_of(self, digest: str) -> Copy:
        if digest not in self._copies:
            self._copies |= {copy.name: copy for copy in copies_in(self.folder / self.names[digest])}
        return self._copies[digest]


def blob_names(folder: Path) -> dict[str, str]:
    """The `names` of a snapshot's `sources/`."""
    return {copy.name: path.name for path in sorted(folder.glob("*")) for copy in copies_in(path)}
