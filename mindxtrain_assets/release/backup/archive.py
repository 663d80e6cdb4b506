"""Writes a backup: a tar file of the home's folders, which ends with a signed list of them."""

import io
import os
import sqlite3
import stat
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from filelock import Timeout

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import replacing
from mindxtrain_assets.core.hashing import HashingReader, digest_bytes
from mindxtrain_assets.core.home import maintenance, shown
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.packs import PACKED, packed_files, read_stored
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, find_generation, generations_in
from mindxtrain_assets.provenance.receipt.verify import UNHASHED
from mindxtrain_assets.provenance.signing.envelope import sign, signers_of, subject_of
from mindxtrain_assets.provenance.signing.keys import KEYS, carry, signer
from mindxtrain_assets.provenance.signing.ledger import Ledger, lines_of
from mindxtrain_assets.provenance.signing.tombstones import Kept, identify, marks_of

CONTENTS = "backup.dsse.json"
# All else is backed up, so that what a later feature stores is safe without a change here.
_MADE_AGAIN = (
    "cache",
    "work",
    "locks",
    "sources",
    "reserve",
    "lineage.duckdb",
    "base",
    "outside",
    "dagster.lock",
    "servers",
)
_SQLITE_JOURNALS = ("-wal", "-shm", "-journal")


class Contents(Frozen):
    schema_version: Literal["1"] = "1"
    made_at: str
    files: dict[str, str]
    ledger_entries: int
    """The ledger's head; its last line is the subject of the signature."""
    tombstones: Kept


def _files_below(path: Path) -> Iterator[Path]:
    """A home may keep its runs, or one of them, on another disk behind a link."""
    if not path.is_dir():
        yield path
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.endswith(".partial"))
        passing = (".partial", ".lock", *_SQLITE_JOURNALS)
        yield from (Path(parent, name) for name in sorted(names) if not name.endswith(passing))


def _of_run(folder: Path) -> list[Path]:
    return [entry for entry in sorted(folder.iterdir()) if entry.name not in UNHASHED] if folder.is_dir() else [folder]


class _Writer:
    def __init__(self, tar: tarfile.TarFile, scratch: Path) -> None:
        self.tar, self.scratch = tar, scratch
        self.files: dict[str, str] = {}
        self._first_names: dict[tuple[int, ...], str] = {}

    def add_bytes(self, name: str, data: bytes) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.mode = len(data), 0o600
        self.tar.addfile(member, io.BytesIO(data))
        self.files[name] = digest_bytes(data)

    def add(self, name: str, path: Path) -> None:
        """A file that generations share is stored once."""
        if name.startswith("dagster/") and name.endswith(".db"):
            (copy := self.scratch / "database").unlink(missing_ok=True)
            with closing(sqlite3.connect(path, timeout=60)) as live, closing(sqlite3.connect(copy)) as whole:
                live.backup(whole)
            path = copy
        with path.open("rb") as file:
            status, member = os.fstat(file.fileno()), tarfile.TarInfo(name)
            member.mode, member.mtime = stat.S_IMODE(status.st_mode) & 0o700, int(status.st_mtime)
            same = (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size)
            if status.st_nlink > 1 and (first := self._first_names.setdefault(same, name)) != name:
                member.type, member.linkname, self.files[name] = tarfile.LNKTYPE, first, self.files[first]
                return self.tar.addfile(member)
            member.size = status.st_size
            self.tar.addfile(member, hashed := HashingReader(file))
            self.files[name] = hashed.digest()


def _chosen(home: Path, only: RunFolder | None, locks: ExitStack) -> tuple[list[Path], list[str]]:
    """What to store, and the generations that are being made. A finished one cannot change while this runs."""
    if only:
        own = [entry for entry in _of_run(only.path) if entry.name != PACKED]
        return [*own, home / "gates" / only.name, home / KEYS], []
    busy = []
    for run in generations_in(home):
        try:
            if not run.is_sealed:
                locks.enter_context(run.lock().acquire(timeout=0))
        except Timeout:
            busy.append(run.name)
    apart = (*_MADE_AGAIN, "runs", "superseded", "ledger.jsonl")
    chosen = [entry for entry in sorted(home.iterdir()) if entry.name not in apart and not entry.name.startswith(".")]
    chosen += [entry for run in sorted(home.glob("runs/[!.]*")) if run.name not in busy for entry in _of_run(run)]
    chosen.append(home / "cache" / "places")
    return chosen + [folder for folder in sorted(home.glob("superseded/[!.]*")) if folder.name not in busy], busy


def back_up(home: Path, out: Path, generation: str | None = None, force: bool = False) -> dict[str, Any]:
    """With a generation, only that one and the public keys: all that an auditor needs of it."""
    if not generations_in(home):
        raise InputError(f"{shown(home)} holds no generation to back up. Check MINDXTRAIN_HOME.")
    if out.resolve().is_relative_to(home.resolve()):
        raise InputError(f"{out} lies in the home, and would be lost with it. Name a file elsewhere.")
    if out.is_dir() or (os.path.lexists(out) and not force):
        raise InputError(f"{out} exists. Name a new file{'' if out.is_dir() else ', or replace it with --force'}.")
    if only := find_generation(home, generation) if generation else None:
        only.verified()
    own, ledger = signer(home), Ledger(home)
    with maintenance(home), ExitStack() as stack:
        with ledger.locked():  # Read before the runs, so that every generation that it names is among them.
            identify(home)
            registry, lines = Registry(home).read(), [] if only else lines_of(ledger.path)
        carry(home, signers_of([*home.glob("ledger.jsonl"), *home.glob("runs/*/manifest.dsse.json")]))
        chosen, busy = _chosen(home, only, stack)
        (partial := stack.enter_context(replacing(out))).touch(mode=0o600)
        mode: Literal["w:gz", "w"] = "w:gz" if out.suffix in (".gz", ".tgz") else "w"
        with tarfile.open(partial, mode) as tar, TemporaryDirectory(dir=home / "locks") as scratch:
            writer = _Writer(tar, Path(scratch))
            if lines:
                writer.add_bytes("ledger.jsonl", b"\n".join(lines) + b"\n")
            for path in (path for entry in chosen for path in _files_below(entry) if path.is_file()):
                with suppress(FileNotFoundError):  # Dagster removes the files of a run that is deleted.
                    writer.add(path.relative_to(home).as_posix(), path)
            if only:  # It goes unpacked, as its packs also list what other generations read.
                for name in packed_files(only.path):
                    writer.add_bytes(f"runs/{only.name}/{name}", read_stored(only.path / name))
            kept = registry.kept | Kept(marks=marks_of(home), row_ids=registry.tombstones, purged=registry.purged)
            contents = Contents(made_at=timestamp(), files=writer.files, ledger_entries=len(lines), tombstones=kept)
            head = subject_of("the ledger's last line", lines[-1] if lines else b"")
            writer.add_bytes(CONTENTS, sign("backup", head, contents.model_dump(mode="json"), own).encode())
    names = sorted({name.split("/")[1] for name in contents.files if name.startswith("runs/")})
    facts = {"backup": str(out), "bytes": out.stat().st_size, "generations": names, "being_made": busy}
    return facts | {"ledger_entries": len(lines), "tombstones": len(registry.tombstones), "key": own.public_key.keyid}
