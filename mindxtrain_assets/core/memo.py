"""Keeps what was worked out for a row, such as its tokens, for later generations. Losing it costs only time."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from blake3 import blake3

from mindxtrain_assets.core.hashing import digest_json

FOLDER = "memo"
_BATCH, _SEAL = 512, 16
T = TypeVar("T")


def _seal(key: str, value: bytes) -> bytes:
    return blake3(key.encode() + value).digest(_SEAL)


class Memo:
    def __init__(self, cache: Path, name: str, cause: Any) -> None:
        """`cause` is all that decides a value, beside its key."""
        self.path = cache / FOLDER / f"{name}-{digest_json(cause)[:32]}.sqlite"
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

    def through(
        self, items: Iterable[T], key: Callable[[T], str], compute: Callable[[list[T]], Iterable[bytes]]
    ) -> Iterator[tuple[T, bytes]]:
        """Each item with its value. `compute` gets batches of the items that have none."""
        waiting = iter(items)
        while batch := list(islice(waiting, _BATCH)):
            stored = self._execute(
                f"select * from memo where key in ({','.join('?' * len(batch))})", [*map(key, batch)]
            )
            known = {
                name: value for name, seal, value in stored if isinstance(value, bytes) and seal == _seal(name, value)
            }
            if missing := [item for item in batch if key(item) not in known]:
                new = dict(zip(map(key, missing), compute(missing), strict=True))
                rows = [(name, _seal(name, value), value) for name, value in new.items()]
                self._execute("replace into memo values (?, ?, ?)", rows, many=True)
                known |= new
                self.computed += len(missing)
            yield from ((item, known[key(item)]) for item in batch)
