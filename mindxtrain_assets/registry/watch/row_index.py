"""The row ids of each watched file, kept so that a file is parsed once."""

import os
import sqlite3
import time
from collections.abc import Set
from contextlib import closing
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.data.reading.reader import VERSION, read_rows
from mindxtrain_assets.data.sources import check_readable
from mindxtrain_assets.recipe.data import NO_FIELDS, Fields
from mindxtrain_assets.registry.watch.scan import Scan

# Dagster gives up on a tick after a minute.
BUDGET_SECONDS = 20
LAYOUT = 2


class StillReading(Exception):
    """The next tick goes on from here."""


def _read(path: str, fields: Fields) -> str:
    """One word for each row: its id, then any other that a tombstone may name, after slashes."""
    check_readable(Path(path))
    words = []
    for row in read_rows(Path(path), fields=fields):
        if row.stops_run:
            raise InputError(row.stop_message(path))
        words += ["/".join([row.row_id, *sorted(row.ids - {row.row_id})])] if row.row_id else []
    return " ".join(words)


def _row_ids(database: sqlite3.Connection, found: Scan, fields: Fields) -> set[str]:
    database.execute("create table if not exists files (path blob primary key, stamp text, row_ids text)")
    known = {os.fsdecode(path): rest for path, *rest in database.execute("select * from files")}
    database.executemany("delete from files where path = ?", [[os.fsencode(p)] for p in known.keys() - found.stamps])
    deadline, ids = time.monotonic() + BUDGET_SECONDS, set()
    try:
        for number, (path, stamp) in enumerate(found.stamps.items()):
            if known.get(path, [None])[0] != stamp:
                if time.monotonic() > deadline:
                    raise StillReading(f"Still counting rows: {number} of {len(found.stamps)} files are read.")
                known[path] = [stamp, _read(path, fields)]
                database.execute("replace into files values (?, ?, ?)", [os.fsencode(path), *known[path]])
            ids.update(known[path][1].split())
    finally:
        database.commit()
    return ids


def row_ids(home: Path, found: Scan, tombstones: Set[str] = frozenset(), fields: Fields = NO_FIELDS) -> set[str]:
    path = home / "cache" / f"watched-rows-{digest_json([VERSION, LAYOUT, fields.model_dump(mode='json')])[:16]}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path)) as database:
            rows = (word.split("/") for word in _row_ids(database, found, fields))
            return {ids[0] for ids in rows if tombstones.isdisjoint(ids)}
    except sqlite3.Error as error:
        path.unlink(missing_ok=True)
        raise StillReading(f"{path} could not be used ({error}), and will be made again.") from None
