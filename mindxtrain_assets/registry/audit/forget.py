"""Writes tombstones, and holds the home against all of them, whenever its files came to be there."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import Timeout

from mindxtrain_assets.core.disk import draw_on_reserve
from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.home import maintenance
from mindxtrain_assets.core.models import read_model
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.provenance.ancestry import Learned
from mindxtrain_assets.provenance.artifacts import LEARNED
from mindxtrain_assets.provenance.record import read_record
from mindxtrain_assets.provenance.signing.envelope import BadSignature, open_signed
from mindxtrain_assets.provenance.signing.keys import trusted_keys
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.provenance.signing.tombstones import Kept, TaintedModel, keep, kept_for, weight_digests
from mindxtrain_assets.registry.audit.holdings import Holdings
from mindxtrain_assets.registry.audit.purge import Purge, still_held

REQUEST = "erasure-"
"""Begins the name of a request to forget."""
# Putting a file back changes the ctime of one of these, whatever times the copying program preserves.
_WATCHED = ("snapshot", "snapshot/*", "corpus/*", "shards", "eval/*", "lineage/*")


@dataclass
class Erased:
    files: dict[str, list[str]] = field(default_factory=dict)
    """By generation."""
    other_links: list[str] = field(default_factory=list)


def folders_with_rows(home: Path) -> list[Path]:
    return [*(run.path for run in generations_in(home)), *home.glob("superseded/*/*")]


def _models_in(folder: Path, row_id: str) -> Iterable[TaintedModel]:
    """The checkpoint, and what was quantized or merged from it."""
    listings = [made.files for asset in ("checkpoint", "quantized_model") if (made := read_record(folder, asset))]
    with suppress(OSError, BadSignature):
        merged = (folder / "ollama_push" / "merged.dsse.json").read_bytes()
        listings.append(open_signed("merge", merged, trusted_keys()).predicate["files"])
    return (TaintedModel(files=files, row_id=row_id) for files in map(weight_digests, listings) if files)


def _tainted_models(registry: Registry) -> Iterable[TaintedModel]:
    """Damage in one folder does not hold up a tombstone. Such a folder is refused wherever it is verified."""
    for run in generations_in(registry.home):
        with suppress(InputError, MismatchError):
            for row_id in registry.taint(run)[:1]:
                yield from _models_in(run.path, row_id)
    for path in registry.home.glob(f"superseded/*/*/{LEARNED}"):
        with suppress(InputError):
            for row_id in sorted(read_model(Learned, path, "list of learned rows").row_ids & registry.tombstones)[:1]:
                yield from _models_in(path.parent, row_id)


def _request_details(asked: set[str], entered: list[str]) -> Iterator[dict[str, Any]]:
    """For each new entry. The request's first also names its rows that get none, as they were forgotten before."""
    request, earlier = {"request": f"{REQUEST}{digest_json(sorted(asked))[:12]}"}, sorted(asked.difference(entered))
    for row in entered:
        yield (request | ({"forgotten_before": earlier} if earlier else {})) if row in asked else {}
        earlier = [] if row in asked else earlier


def request_of(registry: Registry, row_ids: Collection[str]) -> str | None:
    """The last request that entered one of these rows. Earlier releases named none."""
    own = (entry.details.get("request") for entry in reversed(registry.entries) if entry.row_id in row_ids)
    return next(filter(None, own), None)


def _record(home: Path, row_ids: Iterable[str], purged: Iterable[str], reason: str) -> Registry:
    """Brings the ledger and the list beside the key up to each other, and adds these rows to both."""
    ledger = Ledger(home)
    with ledger.locked():
        registry = Registry(home).read()
        registry.tombstones.update(row_ids)
        registry.purged.update(purged)
        held = {(entry.kind, entry.row_id) for entry in registry.entries}
        wanted = {"tombstone": sorted(registry.tombstones), "purge": sorted(registry.purged)}
        asked, again = set(row_ids), "it was forgotten before this copy of the ledger was restored"
        if missing := [(kind, row) for kind, rows in wanted.items() for row in rows if (kind, row) not in held]:
            requests = _request_details(asked, [row for _, row in missing])
            ledger.append_all(
                [
                    ledger.entry(kind, reason if row in asked else again, row_id=row, details=details)
                    for (kind, row), details in zip(missing, requests, strict=True)
                ]
            )
        models = frozenset(_tainted_models(registry))
        keep(home, Kept(row_ids=frozenset(registry.tombstones), purged=frozenset(registry.purged), weights=models))
    return registry


def tombstone(home: Path, row_ids: Collection[str], purge: bool, reason: str) -> None:
    """Comes before any erasing, so that a crash leaves the rows forgotten."""
    draw_on_reserve(home)
    holdings, folders = Holdings(row_ids), folders_with_rows(home)
    row_ids = {*row_ids, *holdings.other_readings(folders), *(holdings.cut_off_copies(folders) if purge else ())}
    _record(home, row_ids, row_ids if purge else (), reason)


def _fingerprint(folder: Path) -> str:
    found = []
    for path in sorted(path for pattern in _WATCHED for path in folder.glob(pattern)):
        with suppress(FileNotFoundError):
            found.append((path.stat().st_ino, path.stat().st_ctime_ns))
    return digest_json(found)


class _Checked:
    """Which generations were held against today's tombstones and have not changed since. Losing it costs time."""

    def __init__(self, registry: Registry) -> None:
        self.path = registry.home / "cache" / "held-against-tombstones.json"
        self.against = digest_json([1, sorted(registry.tombstones), sorted(registry.purged)])
        self.runs: dict[str, str] | None = None
        with suppress(OSError, ValueError, KeyError, TypeError):
            self.runs = read_json(self.path)[self.against]

    def lacks(self, run: RunFolder) -> bool:
        return (self.runs or {}).get(run.name) != _fingerprint(run.path)

    def save(self, runs: dict[str, str]) -> None:
        write_json(self.path, {self.against: (self.runs or {}) | runs})


def _erase(registry: Registry, runs: list[RunFolder], checked: _Checked, log: Log, wait: bool) -> Erased:
    home, erased, faults, clear = registry.home, Erased(), [], {}
    purge = Purge(home, holdings := Holdings(registry.purged, registry.kept.answers))
    for run in runs if registry.purged else ():
        holdings.look(run.path)
    with Ledger(home).locked():
        keep(home, Kept(answers=holdings.answers))
    for run in runs:
        try:
            with run.locked(log) if wait and registry.purged else run.lock().acquire(timeout=0):
                if registry.purged and (files := purge.erase_from(run)):
                    erased.files[run.name] = files
                clear[run.name] = _fingerprint(run.path)
        except Timeout:
            continue  # It is being made, and was held against the tombstones when it began.
        except MismatchError as error:
            faults.append(str(error))
    if registry.purged and (wait or erased.files or checked.runs is None):
        purge.erase_copies()
    checked.save(clear)
    if faults:
        raise still_held(faults)
    erased.other_links = list(purge.other_links())
    return erased


def apply_tombstones(home: Path, log: Log, wait: bool = False) -> Erased:
    """Records the tombstones that the ledger lacks, and erases purged text wherever it is.

    With `wait`, it looks at every generation and waits for those that are being made. Without, it looks only at what
    is new or was put back, and leaves what is busy to the next time.
    """
    if not (registry := Registry(home).read()).tombstones:
        return Erased()
    checked = _Checked(registry)
    runs = [run for run in generations_in(home) if wait or checked.lacks(run)]
    recorded = {(entry.kind, entry.row_id) for entry in registry.entries}
    is_recorded = all(("tombstone", row) in recorded for row in registry.tombstones) and all(
        ("purge", row) in recorded for row in registry.purged
    )
    if not (runs or wait or checked.runs is None) and is_recorded and registry.kept.row_ids == registry.tombstones:
        return Erased()
    with suppress(Timeout), maintenance(home).acquire(timeout=-1 if wait else 0):
        registry = _record(home, (), (), "")
        return _erase(registry, generations_in(home) if wait else runs, _Checked(registry), log, wait)
    return Erased()


def erase_without_the_ledger(home: Path, log: Log) -> Erased:
    """A damaged ledger stops every decision, but what is kept beside the key still says which text must go."""
    kept = kept_for(home)
    registry = Registry(home, tombstones=set(kept.row_ids), purged=set(kept.purged), kept=kept)
    with suppress(Timeout), maintenance(home).acquire(timeout=0):
        runs = list(filter((checked := _Checked(registry)).lacks, generations_in(home)))
        return _erase(registry, runs, checked, log, wait=False) if kept.purged and runs else Erased()
    return Erased()
