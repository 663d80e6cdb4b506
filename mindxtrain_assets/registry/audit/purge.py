"""Erases the text of purged rows from the home. A finished generation gets a signed amendment that says so."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mindxtrain_assets.core import memo
from mindxtrain_assets.core.errors import MismatchError
from mindxtrain_assets.core.files import sync
from mindxtrain_assets.core.hashing import digest_file, walk_files
from mindxtrain_assets.core.packs import PACKED, last_pack
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.data.bundles import to_bundle, without
from mindxtrain_assets.data.parsed import PARSED, REDACTED_COPIES
from mindxtrain_assets.pipeline import shared_files
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.artifacts import LOGS
from mindxtrain_assets.provenance.receipt.signature import Amendment, signed_pack
from mindxtrain_assets.provenance.record import record_path
from mindxtrain_assets.registry.audit.dagster_history import erase_samples
from mindxtrain_assets.registry.audit.holdings import Holdings, Place
from mindxtrain_assets.registry.audit.users_files import asset_of
from mindxtrain_assets.registry.captured import erase_captured
from mindxtrain_assets.registry.packing import unpack

JOB_RESULTS = "job_results"
_CACHES = (PARSED, REDACTED_COPIES, memo.FOLDER, JOB_RESULTS, "base_replies")
"""Those that hold row text. Only earlier releases wrote the last."""
_A_REPORT = b"<title>Audit of "

_LOGS = (
    "servers/*/serve/*/*.log",
    "runs/*/serve/*/*.log",
    "base/serve/*/*.log",
    "outside/*/serve/*/*.log",
    f"runs/*/{LOGS}/*.log",
)


def _without(place: Place, old: Path, new: Path) -> None:
    if place.holds:
        with old.open("rb") as lines, new.open("wb") as kept:
            kept.writelines(line for line in lines if not place.holds(line))
    else:
        new.write_bytes(to_bundle(without(old, place.members)))
    sync(new)


class Purge:
    def __init__(self, home: Path, holdings: Holdings) -> None:
        self.home, self.holdings = home, holdings
        self._links: dict[int, tuple[Path, int]] = {}
        """For the inode of each file that held the text: its first path here, and how many links to it are left."""

    def _note_links(self, path: Path) -> None:
        """Call it just before the path is removed."""
        status = path.stat()
        self._links[status.st_ino] = (self._links.get(status.st_ino, (path,))[0], status.st_nlink - 1)

    def _remove(self, folder: Path) -> None:
        for path in walk_files(folder):
            if path.stat().st_ino in self._links:
                self._note_links(path)
                path.unlink()
        shutil.rmtree(folder)

    def _amend(self, run: RunFolder, places: dict[str, Place], work: Path) -> None:
        digests: dict[str, str | None] = dict.fromkeys(places)
        for name, place in places.items():
            path = run.checked(asset_of(run.path, name), name)  # An amendment must never cover up a change.
            if not place.is_whole:
                _without(place, path, work / path.name)
                digests[name] = digest_file(work / path.name)
        row_ids = tuple(sorted({row for place in places.values() for row in place.row_ids}))
        run.add_amendment(Amendment(kind="purge", at=timestamp(), row_ids=row_ids, files=digests), work)
        for name, place in places.items():
            self._note_links(path := run.path / name)
            path.unlink() if place.is_whole else (work / path.name).replace(path)
            sync(path.parent)

    def _erase_unsigned(self, folder: Path, places: dict[str, Place]) -> None:
        """An artifact of ours goes whole, as it can be made again. Of anything else, only the files with the text."""
        records = {name.split("/")[0]: record_path(folder, asset_of(folder, name)) for name in places}
        for name in places:
            self._note_links(folder / name)
            (folder / name).unlink()
        for part in [part for part, record in records.items() if record.exists()]:
            records[part].unlink(missing_ok=True)
            if (folder / part).is_dir():
                self._remove(folder / part)

    def erase_from(self, run: RunFolder) -> list[str]:
        """Returns the files that held the text. Hold the run's lock."""
        with run.workspace() as work:
            self.holdings.look(run.path)
            if run.is_sealed and last_pack(run.path):
                if signed_pack(run.path, run.amendments()) is None:  # Its lists would be another generation's.
                    raise MismatchError(f"{run.name} does not verify: {PACKED}/ is not as gc left it. Restore it.")
                unpack(run, work, self.holdings.packed_texts(run.path))
            if (places := self.holdings.places(run.path)) and run.is_sealed:
                self._amend(run, places, work)
            else:
                self._erase_unsigned(run.path, places)
        return sorted(places)

    def erase_copies(self) -> None:
        """What lies outside the run folders. Caches are removed without a look inside."""
        for folder in self.home.glob("superseded/*/*"):
            self.holdings.look(folder)
            self._erase_unsigned(folder, self.holdings.places(folder))
            with suppress(OSError):
                (folder / "lineage").rmdir()
                folder.rmdir()
        with shared_files.locked(self.home):
            for folder in filter(Path.exists, [self.home / "cache" / n for n in _CACHES]):
                self._remove(folder)
            doomed = [*shared_files.unused_sources(self.home), *self.holdings.in_shards(self.home / "dataset")]
            for path in doomed:
                if path.stat().st_ino in self._links or path.suffix == ".tar":
                    self._note_links(path)
                path.unlink()
        for path in [*self.home.glob("*.html"), *self.home.glob("reports/**/*.html")]:
            if _A_REPORT in path.read_bytes()[:2000]:
                path.unlink()
        for log in (path for pattern in _LOGS for path in self.home.glob(pattern)):
            os.truncate(log, 0)  # Some servers log their requests, and the first of those is a held-out prompt.
        erase_captured(self.home, self.holdings.row_ids)
        erase_samples(self.home)

    def other_links(self) -> Iterator[str]:
        """Hard links from outside the home, as `cp -al` makes, still hold the text. Those nearby are found."""
        nearby = [self.home.parent, *self.home.parent.glob("*/"), *self.home.parent.parent.glob("*/")]
        for inode, (path, count) in self._links.items():
            found, within = set(), [path.relative_to(self.home), Path("sources", path.name)]
            for folder in {each for near in nearby for each in (near, near / self.home.name)} if count else ():
                for other in (folder / name for name in within):
                    with suppress(OSError):
                        found.update([str(other)] if other.stat().st_ino == inode else [])
            yield from sorted(found)
            if len(found) < count:
                disk = shlex.quote(str(next(each for each in (self.home, *self.home.parents) if each.is_mount())))
                yield f"{count - len(found)} more of {within[0]}; list them with `find {disk} -xdev -inum {inode}`"


def still_held(faults: list[str]) -> MismatchError:
    return MismatchError("\n".join(["Purged text is still in these. Mend or delete them, and purge again:", *faults]))
