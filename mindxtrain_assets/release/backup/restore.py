"""Brings back from a backup what a home lacks or holds damaged. Nothing newer is lost, and no purged text returns."""

import shutil
import tarfile
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mindxtrain_assets.core.errors import GateError, InputError, MindxtrainError, MismatchError, first_line
from mindxtrain_assets.core.files import sync_tree
from mindxtrain_assets.core.hashing import compare_files, digest_files, walk_files
from mindxtrain_assets.core.home import maintenance, shown
from mindxtrain_assets.core.text import some
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.provenance.receipt.verify import UNHASHED
from mindxtrain_assets.provenance.signing.envelope import BadSignature, open_signed
from mindxtrain_assets.provenance.signing.keys import read_public_key, signer, trust, trusted_keys
from mindxtrain_assets.provenance.signing.ledger import DamagedLedger, Entry, Ledger, lines_of
from mindxtrain_assets.provenance.signing.repair import repair, set_aside
from mindxtrain_assets.provenance.signing.tombstones import IDENTITY, Kept, keep, kept_for, marks_of
from mindxtrain_assets.registry.audit.holdings import Holdings
from mindxtrain_assets.registry.audit.purge import Purge
from mindxtrain_assets.release.backup.archive import CONTENTS, Contents
from mindxtrain_assets.release.forgetting import uphold_tombstones

_BEYOND_THE_HOME = ("serve", "stop", "register", "publish", "anchor", "payment")


def _unpack(backup: Path, folder: Path) -> Contents:
    """Only what a trusted key has listed comes out of it."""
    try:
        with tarfile.open(backup) as tar:
            members = {member.name: member for member in tar}
            if CONTENTS not in members or not (listing := tar.extractfile(members.pop(CONTENTS))):
                raise InputError(f"{backup} is cut short, or `mindxtrain backup` did not write it.")
            contents = Contents(**open_signed("backup", listing.read(), trusted_keys()).predicate)
            tar.extractall(folder, [each for name, each in members.items() if name in contents.files], filter="data")
    except (tarfile.TarError, EOFError, zlib.error, KeyError) as error:
        raise InputError(f"{backup} is cut short, or is no backup: {first_line(error)}") from None
    except BadSignature as error:
        key = (
            f" Its own claim of that key is in `keys/`: `tar -xf {backup.name} keys`."
            if "trusted" in str(error)
            else ""
        )
        raise MismatchError(f"{backup} {error}.{key}") from None
    except ValidationError:
        raise InputError(f"{backup} was written by a later release. Upgrade mindxtrain.") from None
    if differing := [name for names in compare_files(contents.files, digest_files(folder)).values() for name in names]:
        raise MismatchError(f"{backup} is damaged, so nothing was restored: {some(differing)}. Use another backup.")
    return contents


@contextmanager
def _staging(home: Path) -> Iterator[Path]:
    """On the home's file system, so that a generation arrives by one rename."""
    shutil.rmtree(folder := home / "work" / ".restore", ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _purge(staged: Path, kept: Kept) -> None:
    purge, runs = Purge(staged, holdings := Holdings(kept.purged, kept.answers)), generations_in(staged)
    for run in runs:
        holdings.look(run.path)
    for run in runs:
        purge.erase_from(run)
    purge.erase_copies()


def _is_better(staged: RunFolder, present: RunFolder) -> bool:
    """Whether the backup's copy verifies, and the home's is damaged or lacks files that gc freed."""
    try:
        staged.verified()
    except MindxtrainError:
        return False
    with suppress(MindxtrainError):
        if present.is_sealed and not (findings := present.examined()[1]).problems():
            is_same = present.manifest_digest == staged.manifest_digest
            return is_same and any((staged.path / name).exists() for name in findings.freed)
    return True


def _put_back(staged: RunFolder, home: Path, log: Log) -> bool:
    present = RunFolder(home, staged.name)
    with present.locked(log):
        if present.path.exists():
            if not _is_better(staged, present):
                return False
            for name in filter(lambda name: (present.path / name).exists(), UNHASHED):
                (present.path / name).rename(staged.path / name)
            aside = home / "superseded" / staged.name / f"run-{uuid.uuid4().hex[:8]}"
            aside.parent.mkdir(parents=True, exist_ok=True)
            present.path.rename(aside)
            log(f"note: the folder that {staged.name} had is now {shown(aside)}. Delete it once you do not need it.")
        present.path.parent.mkdir(exist_ok=True)
        staged.path.rename(present.path)
    return True


def _add_the_rest(staged: Path, home: Path) -> None:
    """Two histories of Dagster cannot be joined, so the home's own stays."""
    skipped = {"runs", "ledger.jsonl", "locks", "work"} | (
        {"dagster"} if (home / "dagster" / "history").exists() else set()
    )
    for path in list(walk_files(staged)):
        if (name := path.relative_to(staged)).parts[0] not in skipped and not (home / name).exists():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            path.rename(home / name)


def _still_true(ledger: Ledger, backed_up: list[bytes]) -> list[Entry]:
    """What was served or published after the backup is out there, and a later purge must know of it."""
    with suppress(DamagedLedger):
        if (copy := lines_of(ledger.copy_path))[: len(backed_up)] == backed_up:
            return [each for each in list(ledger.checked(copy))[len(backed_up) :] if each.kind in _BEYOND_THE_HOME]
    return []


def _join_ledgers(ledger: Ledger, backed_up: list[bytes], was_empty: bool, log: Log) -> None:
    """The one that goes further stays."""
    own, known = lines_of(ledger.path), ledger.known_length()
    if not own:
        ledger.head_path.unlink(missing_ok=True)
    if not backed_up or own[: len(backed_up)] == backed_up:
        return
    if own != backed_up[: len(own)]:
        if not was_empty:
            return log("note: the home's ledger and the backup's went different ways. The home's stays.")
        set_aside(ledger)
    if known > len(backed_up):
        log("note: the ledger went on after the backup. Later promotions and rollbacks are lost; tombstones hold.")
    ledger.write(ledger.extended(backed_up, _still_true(ledger, backed_up)))


def restore(home: Path, backup: Path, keys: Sequence[Path], log: Log) -> dict[str, Any]:
    if not backup.is_file():
        raise InputError(f"{backup}: no such backup file. Check the path.")
    for key in keys:
        trust(read_public_key(key))
    ledger = Ledger(home)
    with maintenance(home), _staging(home) as staged:
        contents, was_empty = _unpack(backup, staged), not generations_in(home)
        if not was_empty and contents.tombstones.marks.isdisjoint(marks_of(home)):
            raise GateError(f"{backup} is of another home than {shown(home)}. Set MINDXTRAIN_HOME to an empty folder.")
        backed_up = lines_of(staged / "ledger.jsonl")
        list(ledger.checked(backed_up))
        signer(home)
        if mended := repair(home, "before a restore"):
            log(f"note: {mended}")
        own = Registry(home).read()
        kept = contents.tombstones | kept_for(staged) | own.kept | Kept(row_ids=own.tombstones, purged=own.purged)
        if kept.purged:
            _purge(staged, kept)
        sync_tree(staged)
        with ledger.locked():
            if was_empty and (staged / IDENTITY).exists():
                (staged / IDENTITY).replace(home / IDENTITY)
            if kept.row_ids:
                keep(home, kept)
            _join_ledgers(ledger, backed_up, was_empty, log)
        runs = [RunFolder(staged, folder.name) for folder in sorted(staged.glob("runs/[!.]*/"))]
        restored = [run.name for run in runs if _put_back(run, home, log)]
        _add_the_rest(staged, home)
        ledger.append("restore", details={"made_at": contents.made_at, "generations": restored})
    uphold_tombstones(home, log)
    unchanged = [run.name for run in runs if run.name not in restored]
    return {"restored": restored, "unchanged": unchanged, "made_at": contents.made_at, "tombstones": len(kept.row_ids)}
