"""`packed/`: the lists of an old generation, stored as their differences from those of the generation before it.

The packs of a run folder form a chain, in which each names the one before by its digest. All but the last are hard
links, so the folder stays complete in itself. A pack holds no row text: that is filled in from `snapshot/parsed/`.
"""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.core.row_lines import TEXT, id_in, lines_in, texts_in

PACKED, VERSION = "packed", "1"
_INDEX = "index.json"
_last_read: dict[str, tuple[str, list[bytes]]] = {}
"""For each file name, the digest of a pack and its lines there. Generations in order then cost only changes."""


@dataclass(frozen=True)
class Listing:
    """A file as a pack holds it."""

    lines: list[bytes]
    """Without their line ends. Each that had a row's text ends in `TEXT`."""
    digest: str
    has_text: bool


class Pack:
    def __init__(self, path: Path, expected: str | None = None) -> None:
        self.path, self.folder = path, path.parent.parent
        try:
            self.digest = digest_bytes(data := path.read_bytes())
            if expected not in (None, self.digest):
                raise self._damaged()
            self._archive = zipfile.ZipFile(io.BytesIO(data))
            index = json.loads(self._archive.read(_INDEX))
            version, self.base_digest, self.number = index["schema_version"], index["base"], int(path.stem)
            self.digests: dict[str, str] = index["files"]
            self.with_text: list[str] = index["with_text"]
        except (OSError, zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError):
            raise self._damaged() from None
        if version != VERSION:
            raise InputError(f"{path} was written by a later release. Upgrade mindxtrain.")

    def _damaged(self) -> MismatchError:
        return MismatchError(f"{self.path} is changed or missing. Restore it from a backup.")

    def base(self) -> "Pack | None":
        return Pack(pack_path(self.folder, self.number - 1), self.base_digest) if self.base_digest else None

    def chain(self) -> Iterator["Pack"]:
        """Itself, then each pack before it."""
        pack: Pack | None = self
        while pack:
            yield pack
            pack = pack.base()

    def _applied(self, name: str, before: list[bytes]) -> list[bytes]:
        lines = []
        try:
            for step in self._archive.read(name).split(b"\n"):
                if step[:1] == b"+":
                    lines.append(step[1:])
                else:
                    start, count = map(int, step[1:].split())
                    lines += before[start : start + count]
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError):
            raise self._damaged() from None
        return lines

    def lines(self, name: str) -> list[bytes]:
        """As in a `Listing`; none for a file that it lacks. Callers share the list."""
        known, known_lines = _last_read.get(name, ("", []))
        lines: list[bytes] = []
        waiting = []
        for pack in self.chain():
            if name not in pack.digests:
                break
            if pack.digest != known:
                waiting.append(pack)
            if known in (pack.digest, pack.base_digest):
                lines = known_lines
                break
        for pack in reversed(waiting):
            lines = pack._applied(name, lines)
        if lines:
            _last_read[name] = (self.digest, lines)
        return lines

    @cached_property
    def _texts(self) -> dict[str, bytes]:
        return texts_of(self.folder)

    def rebuilt(self, name: str) -> bytes:
        """The file's bytes, unchecked."""
        lines = self.lines(name)
        if name in self.with_text:
            lines = [line + self._texts.get(id_in(line), b"") if line.endswith(TEXT) else line for line in lines]
        return b"\n".join(lines)

    def read(self, name: str) -> bytes:
        if digest_bytes(data := self.rebuilt(name)) != self.digests[name]:
            raise MismatchError(f"{self.folder / name} cannot be unpacked, as its run folder was changed. Restore it.")
        return data


def pack_path(folder: Path, number: int) -> Path:
    return folder / PACKED / f"{number:06}.zip"


def last_pack(folder: Path) -> Pack | None:
    """The one that holds this generation's own files."""
    try:
        names = [name for name in os.listdir(folder / PACKED) if name.endswith(".zip") and name[:-4].isdigit()]  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Pack(folder / PACKED / max(names)) if names else None


def pack_with(path: Path) -> tuple[Pack, str] | None:
    """For a file of a run folder that is not on disk: the pack that has it, and its name there."""
    for folder in () if path.exists() else path.parents[:2]:
        if (pack := last_pack(folder)) and (name := path.relative_to(folder).as_posix()) in pack.digests:
            return pack, name
    return None


def packed_files(folder: Path) -> list[str]:
    """Those that only the pack has."""
    pack = last_pack(folder)
    return [name for name in pack.digests if not (folder / name).exists()] if pack else []


def is_stored(path: Path) -> bool:
    return path.is_file() or pack_with(path) is not None


def read_stored(path: Path) -> bytes:
    """The bytes of a file, whether or not gc has packed it."""
    return found[0].read(found[1]) if (found := pack_with(path)) else path.read_bytes()


def stored_lines(path: Path) -> list[bytes]:
    """The lines of a file without row text, with no line ends. Those that packed generations share are one object."""
    return found[0].lines(found[1]) if (found := pack_with(path)) else path.read_bytes().split(b"\n")


def texts_of(folder: Path) -> dict[str, bytes]:
    texts: dict[str, bytes] = {}
    for path in sorted(folder.glob("snapshot/parsed/*.jsonl")):
        for row_id, text in texts_in(lines_in(path)):
            texts.setdefault(row_id, text.removesuffix(b"\n"))
    return texts


def to_listing(data: bytes, texts: Mapping[str, bytes]) -> Listing | None:
    """None where the file has row text that `texts` could not give back."""
    lines, has_text = data.split(b"\n"), TEXT in data
    for number, line in enumerate(lines if has_text else ()):
        ids, mark, text = line.partition(TEXT)
        if mark and texts.get(id_in(ids)) != text:
            return None
        lines[number] = ids + mark
    return Listing(lines, digest_bytes(data), has_text)


def _steps(before: list[bytes], lines: list[bytes]) -> Iterator[bytes]:
    """`=START COUNT` copies lines of the same file in the pack before, and `+LINE` adds one."""
    place, start, end = {line: number for number, line in enumerate(before)}, 0, 0
    for line in lines:
        if start < end < len(before) and before[end] == line:
            end += 1
            continue
        if start < end:
            yield b"=%d %d" % (start, end - start)
        start, end = (place[line], place[line] + 1) if line in place else (0, 0)
        if not end:
            yield b"+" + line
    if start < end:
        yield b"=%d %d" % (start, end - start)


def to_pack(files: Mapping[str, Listing], base: Pack | None) -> bytes:
    index = {
        "schema_version": VERSION,
        "base": base and base.digest,
        "files": {name: listing.digest for name, listing in files.items()},
        "with_text": [name for name, listing in files.items() if listing.has_text],
    }
    members = {_INDEX: json.dumps(index).encode()}
    members |= {name: b"\n".join(_steps(base.lines(name) if base else [], files[name].lines)) for name in files}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
