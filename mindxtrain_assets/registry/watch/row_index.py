"""The row ids of each watched file, kept so that a file is parsed once."""

import time
from collections.abc import Set
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.data.reading.reader import VERSION, read_rows
from mindxtrain_assets.data.reading.subjects import subjects_among
from mindxtrain_assets.data.sources import check_readable
from mindxtrain_assets.recipe.data import NO_FIELDS, Fields
from mindxtrain_assets.registry.watch.scan import Scan

# Dagster gives up on a tick after a minute.
BUDGET_SECONDS = 20


class StillReading(Exception):
    """The next tick goes on from here."""


def _read(path: str, fields: Fields, subjects: frozenset[str]) -> str:
    """One word for each row: its id, then any other that a tombstone may name, after slashes."""
    check_readable(Path(path))
    words = []
    for row in read_rows(Path(path), fields=fields):
        if row.stops_run:
            raise InputError(row.stop_message(path))
        words += ["/".join([row.row_id, *sorted(row.with_subjects(subjects).ids - {row.row_id})])] if row.row_id else []
    return " ".join(words)


def row_ids(home: Path, found: Scan, tombstones: Set[str] = frozenset(), fields: Fields = NO_FIELDS) -> set[str]:
    """A file's entry is its stamp, then a line of words. A changed file replaces its entry."""
    subjects = subjects_among(tombstones)
    memo = Memo(home / "cache", "watched-rows", [VERSION, fields.model_dump(mode="json"), *sorted(subjects)])
    known, new, deadline = memo.get([*map(ascii, found.stamps)]), {}, time.monotonic() + BUDGET_SECONDS
    ids: set[str] = set()
    try:
        for number, (path, stamp) in enumerate(found.stamps.items()):
            was, _, words = known.get(key := ascii(path), b"").decode().partition("\n")
            if was != stamp:
                if time.monotonic() > deadline:
                    raise StillReading(f"Still counting rows: {number} of {len(found.stamps)} files are read.")
                words = _read(path, fields, subjects)
                new[key] = f"{stamp}\n{words}".encode()
            ids.update(row[0] for word in words.split() if tombstones.isdisjoint(row := word.split("/")))
    finally:
        memo.put(new)
    return ids
