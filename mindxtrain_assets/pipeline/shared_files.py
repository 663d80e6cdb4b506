"""`sources/`: the copies of source files that generations share through hard links."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from mindxtrain_assets.core.hashing import copy_read_only, digest_bytes, digest_file
from mindxtrain_assets.core.home import lock_in
from mindxtrain_assets.data.bundles import ENDING, MEMBER_BYTES, to_bundle
from mindxtrain_assets.data.parsed import in_parts
from mindxtrain_assets.data.sources import SourceFile, check_readable

_READERS = 8


def locked(home: Path) -> FileLock:
    """Hold it from storing a file until a snapshot links it, and while removing files."""
    return lock_in(home, ".sources")


def snapshots_in(home: Path) -> list[Path]:
    return sorted([*home.glob("runs/*/snapshot"), *home.glob("superseded/*/*/snapshot")])


def unused_sources(home: Path, among: Collection[str] | None = None) -> list[Path]:
    """Those that no snapshot in the home holds. A link count would not tell, since a backup may hold links too.

    A bundle from which a purge has taken a member keeps its name, and no longer counts.
    """
    names = {path.name for path in home.glob("sources/[!.]*")} if among is None else set(among)
    unused = {name: path.stat().st_size for name in names if (path := home / "sources" / name).exists()}
    for folder in (snapshot / "sources" for snapshot in reversed(snapshots_in(home))):
        for name in unused.keys() & os.listdir(folder) if unused and folder.is_dir() else ():  # noqa: PTH208
            if not name.endswith(ENDING) or (folder / name).stat().st_size == unused[name]:
                del unused[name]
    return [home / "sources" / name for name in sorted(unused)]


def holds(home: Path, name: str) -> bool:
    """Whether it has this file or bundle, undamaged."""
    try:
        return digest_file(f"{home}/sources/{name}").startswith(name.removesuffix(ENDING))
    except FileNotFoundError:
        return False


def put_bundle(folder: Path, members: Mapping[str, bytes], scratch: Path) -> str:
    """Stores it unless it is there, and returns its name: the first half of its digest."""
    data = to_bundle(members)
    path = folder / f"{digest_bytes(data)[:32]}{ENDING}"
    if not (path.exists() and path.read_bytes() == data):
        (new := scratch / "bundle").write_bytes(data)
        new.chmod(0o444)
        new.replace(path)
    return path.name


def _put_file(home: Path, path: Path, scratch: Path) -> tuple[str, int]:
    check_readable(path)
    if not holds(home, digest := digest_file(path)):
        digest = copy_read_only(path, str(scratch / "incoming"))
        (scratch / "incoming").replace(home / "sources" / digest)
    return digest, (home / "sources" / digest).stat().st_size


def _if_small(path: Path) -> bytes | None:
    """The bytes of a regular file that a bundle may hold."""
    with suppress(OSError):  # Storing it alone then says what is wrong.
        if stat.S_ISREG((status := path.stat()).st_mode) and status.st_size <= MEMBER_BYTES:
            with path.open("rb", buffering=0) as file:
                return file.readall()
    return None


def _read_ahead(parts: list[list[Path]]) -> Iterator[list[bytes | None]]:
    """`_if_small` of each file that shares its part. One by one, a cold disk takes twice as long to give them."""

    def read(part: list[Path]) -> list[bytes | None]:
        return list(map(_if_small, part)) if len(part) > 1 else [None]

    with ThreadPoolExecutor(_READERS) as pool:
        for at in range(0, len(parts), _READERS):
            yield from pool.map(read, parts[at : at + _READERS])


def ingest(home: Path, files: Sequence[SourceFile], scratch: Path) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Stores each file by content. Returns their list, and for each digest the name of the file or bundle that has it.

    mindX writes in place, so a digest is that of the copy. Nothing is flushed here: what is stored is compared before
    each use, and flushed with the snapshot that links it.
    """
    (folder := home / "sources").mkdir(parents=True, exist_ok=True)
    listing: list[dict[str, Any]] = [{"file": file.name, "agent": file.agent} for file in files]
    names: dict[str, str] = {}
    parts = in_parts(range(len(files)), lambda number: files[number].name)
    contents = _read_ahead([[files[number].path for number in part] for part in parts])
    for part, own in zip(parts, contents, strict=True):
        members = {}
        for number, data in zip(part, own, strict=True):
            if data is not None:
                digest, size = digest_bytes(data), len(data)
                if digest not in names:
                    members[digest] = data
            else:
                digest, size = _put_file(home, files[number].path, scratch)
                names.setdefault(digest, digest)
            listing[number] |= {"blake3": digest, "bytes": size}
        if members:
            names |= dict.fromkeys(members, put_bundle(folder, members, scratch))
    return listing, names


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
