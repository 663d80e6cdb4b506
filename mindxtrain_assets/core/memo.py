"""The one cache: a row's tokens or signature, a watched file's ids, a probe, the base model's replies.

Losing it costs only time, so a damaged entry or file counts as absent, and a purge removes it whole.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from blake3 import blake3

from mindxtrain_assets.core.hashing import digest_json

FOLDER = "memo"
_BATCH, _SEAL = 512, 16
# By rowid, so that values are read in the order in which they lie on disk.
_SELECT = "select * from memo where rowid in (select rowid from memo where key in ({}))"
T = TypeVar("T")


def _seal(key: str, value: bytes) -> bytes:
    return blake3(key.encode() + value).digest(_SEAL)


class Memo:
    def __init__(self, cache: Path, name: str, depends_on: Any) -> None:
        """`depends_on` is all that decides a value, beside its key."""
        self.path = cache / FOLDER / f"{name}-{digest_json(depends_on)[:32]}.sqlite"
        self.computed = 0

    def _execute(self, sql: str, parameters: list[Any], many: bool = False) -> list[Any]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute("pragma synchronous = off")
                database.execute("create table if not exists memo (key text primary key, seal blob, value blob)")
                return (database.executemany if many else database.execute)(sql, parameters).fetchall()
        except sqlite3.Error:
            self.path.unlink(missing_ok=True)
            return []

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """Those that it has."""
        batches = (list(keys[at : at + _BATCH]) for at in range(0, len(keys), _BATCH))
        rows = (row for some in batches for row in self._execute(_SELECT.format(",".join("?" * len(some))), some))
        return {key: value for key, seal, value in rows if isinstance(value, bytes) and seal == _seal(key, value)}

    def put(self, values: Mapping[str, bytes]) -> None:
        rows = [(key, _seal(key, value), value) for key, value in values.items()]
        self._execute("replace into memo values (?, ?, ?)", rows, many=True)

    def through(
        self, items: Iterable[T], key: Callable[[T], str], compute: Callable[[list[T]], Iterable[bytes]]
    ) -> Iterator[tuple[T, bytes]]:
        """Each item with its value. `compute` gets batches of the items that have none."""
        waiting = iter(items)
        while batch := list(islice(waiting, _BATCH)):
            known = self.get(keys := [*map(key, batch)])
            if missing := [number for number, each in enumerate(keys) if each not in known]:
                values = compute([batch[number] for number in missing])
                new = dict(zip((keys[number] for number in missing), values, strict=True))
                self.put(new)
                known |= new
                self.computed += len(missing)
            yield from zip(batch, map(known.__getitem__, keys), strict=True)
