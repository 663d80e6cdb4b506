"""The tables of lineage.duckdb that grow with the corpus. Only generations that an earlier copy lacks are read."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from operator import itemgetter
from typing import Any

import duckdb
from pydantic_core import from_json

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_files, digest_json
from mindxtrain_assets.core.packs import stored_lines
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.artifacts import RECORDS
from mindxtrain_assets.provenance.receipt.signature import AMENDMENTS
from mindxtrain_assets.registry.audit.rows import FATES
from mindxtrain_assets.registry.audit.spans import Spans, continued
from mindxtrain_assets.registry.status import RowCounts, count_rows

BY_SPANS = ("source_files", "row_fates", "learned_rows")
"""These are views, since each generation repeats nearly all the rows of the one before."""
GENERATIONS = "generation text, number bigint, key text"
"""The columns of `spans.generations`."""
_DECIDED_BY = (AMENDMENTS, *(f"{RECORDS}/{asset}.json" for asset in ("dream_snapshot", "dream_corpus", "checkpoint")))
Rows = list[tuple[Any, ...]]


@dataclass(frozen=True)
class Earlier:
    """What an earlier copy of the database holds of them."""

    generations: list[tuple[str, RowCounts]] = field(default_factory=list)
    """The key of each, oldest first, with its counts."""
    spans: dict[str, Rows] = field(default_factory=dict)


def read_earlier(connection: duckdb.DuckDBPyConnection) -> Earlier:
    listed = connection.sql(
        "select key, new_rows, rows_learned from spans.generations "
        "join main.generations on name = generation order by number"
    )
    spans = {table: connection.table(f"spans.{table}").fetchall() for table in BY_SPANS}
    return Earlier([(key, RowCounts(*counts)) for key, *counts in listed.fetchall()], spans)


class RowTables:
    def __init__(self, runs: list[RunFolder], earlier: Earlier) -> None:
        self._runs, self._earlier = runs, earlier.spans
        self._keys = [digest_json([run.name, digest_files(run.path, *_DECIDED_BY)]) for run in runs]
        unchanged = takewhile(lambda pair: pair[0] == pair[1][0], zip(self._keys, earlier.generations, strict=False))
        self.counts = [counts for _, (_, counts) in unchanged]
        """Of each generation."""
        self._first_read = len(self.counts)
        self._spans = {table: Spans[Any](self._first_read) for table in BY_SPANS}
        self.counts += [self._read(run) for run in runs[self._first_read :]]

    def _read(self, run: RunFolder) -> RowCounts:
        learned, files, fates = run.learned(), [], []
        if run.record("dream_snapshot"):
            files = read_json(run.checked("dream_snapshot", "snapshot/files.json"))["files"]
        if run.record("dream_corpus"):
            fates = stored_lines(run.checked("dream_corpus", FATES))
        self._spans["source_files"].add(list(map(itemgetter("file", "agent", "blake3", "bytes"), files)))
        self._spans["row_fates"].add(fates)
        self._spans["learned_rows"].add(list(learned.handed_down(run.name).inherited.items()))
        return count_rows(learned)

    def __iter__(self) -> Iterator[tuple[str, Rows]]:
        """Each table's name with its rows, in an order in which they compress well."""
        yield "spans.generations", [(run.name, number, self._keys[number]) for number, run in enumerate(self._runs)]
        fate, spans = itemgetter("row_id", "file", "line", "fate"), self._spans
        files = [(*file, *span) for file, *span in spans["source_files"]]
        fates = [(*fate(from_json(line)), *span) for line, *span in spans["row_fates"] if line]
        learned = [(row, by, *span) for (by, rows), *span in spans["learned_rows"] for row in rows]
        yield "spans.source_files", sorted(self._whole("source_files", files))
        yield "spans.row_fates", sorted(self._whole("row_fates", fates), key=itemgetter(1, 2, 4))
        yield "spans.learned_rows", sorted(self._whole("learned_rows", learned))

    def _whole(self, table: str, read: Rows) -> Rows:
        return continued(self._earlier.get(table, []), read, self._first_read)
