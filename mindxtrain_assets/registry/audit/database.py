"""lineage.duckdb: a copy of what the run folders and the ledger say, for SQL. It holds no row text."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa
from pydantic_core import from_json

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, replacing, to_json
from mindxtrain_assets.core.hashing import digest_file, digest_json
from mindxtrain_assets.core.home import is_plain, is_writable, make_private
from mindxtrain_assets.core.packs import stored_lines
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.provenance.signing.keys import untrusted_keys_of
from mindxtrain_assets.provenance.signing.tombstones import kept_for
from mindxtrain_assets.registry.audit.rows import FATES
from mindxtrain_assets.registry.audit.spans import Spans
from mindxtrain_assets.registry.status import champion_names, describe_lineage
from mindxtrain_assets.stages.corpus_tables.warehouse import connect
from mindxtrain_assets.stages.gate.verdicts import verdicts_of

VERSION, DATABASE = "2", "lineage.duckdb"
TABLES = {
    "generations": "name text, state text, created_at text, parent text, new_rows bigint, rows_learned bigint, "
    "holdout_loss double, verdict text, forced boolean, manifest text",
    "assets": "generation text, asset text, digest text, key text, created_at text, seconds double",
    "asset_inputs": "generation text, asset text, input text, digest text",
    "source_files": "generation text, file text, agent text, blake3 text, bytes bigint",
    "row_fates": "generation text, row_id text, file text, line bigint, fate text",
    "learned_rows": "generation text, row_id text, first_trained_by text",
    "findings": "generation text, champion text, judged_at text, verdict text, what text, result text, detail text",
    "ledger": "number bigint, decided_at text, decided_by text, kind text, generation text, row_id text, "
    "reason text, details text",
    "built_from": "schema_version text, fingerprint text",
}
_BY_SPANS = ("source_files", "row_fates", "learned_rows")
"""These are views, since each generation repeats nearly all the rows of the one before."""
Rows = list[tuple[Any, ...]]


def _of_generation(
    registry: Registry, run: RunFolder, champions: list[str | None], spans: dict[str, Spans[Any]]
) -> Iterator[tuple[str, Rows]]:
    name, learned = run.name, run.learned()
    facts = describe_lineage(registry, run, champions, learned)
    facts["manifest"] = run.manifest_digest if run.is_sealed else None
    yield "generations", [tuple(facts[column.split()[0]] for column in TABLES["generations"].split(","))]
    records = run.records()
    yield "assets", [(name, asset, r.digest, r.key, r.created_at, r.seconds) for asset, r in records.items()]
    yield "asset_inputs", [(name, asset, *pair) for asset, r in records.items() for pair in r.cache_key.inputs.items()]
    files = (
        read_json(run.checked("dream_snapshot", "snapshot/files.json"))["files"] if "dream_snapshot" in records else []
    )
    spans["source_files"].add(list(map(itemgetter("file", "agent", "blake3", "bytes"), files)))
    spans["row_fates"].add(stored_lines(run.checked("dream_corpus", FATES)) if "dream_corpus" in records else [])
    spans["learned_rows"].add(list(learned.handed_down(name).inherited.items()))
    for v in verdicts_of(run).values():
        yield "findings", [(name, v.champion, v.at, v.word, f.what, f.result, str(f)) for f in v.findings]


def _fingerprint(home: Path) -> str:
    patterns = ("ledger.jsonl", "runs/*/lineage/*.json", "runs/*/manifest.json", "gates/*/*.json")
    paths = sorted(path for pattern in patterns for path in home.glob(pattern))
    forgotten = sorted(kept_for(home).row_ids)
    return digest_json([VERSION, forgotten, [(path.relative_to(home).as_posix(), digest_file(path)) for path in paths]])


def _everything(home: Path) -> Iterator[tuple[str, Rows]]:
    yield "built_from", [(VERSION, _fingerprint(home))]
    registry = Registry(home).read()
    champions = list(champion_names(registry).values())
    yield (
        "ledger",
        [
            (e.number, e.at, e.user, e.kind, e.generation, e.row_id, e.reason, to_json(e.details))
            for e in registry.entries
        ],
    )
    runs, spans = generations_in(home), {table: Spans[Any]() for table in _BY_SPANS}
    for run in runs:
        yield from _of_generation(registry, run, champions, spans)
    yield "spans.generations", [(run.name, number) for number, run in enumerate(runs)]
    yield "spans.source_files", sorted((*file, *span) for file, *span in spans["source_files"])
    fate = itemgetter("row_id", "file", "line", "fate")
    fates = [(*fate(from_json(line)), *span) for line, *span in spans["row_fates"] if line]
    yield "spans.row_fates", sorted(fates, key=itemgetter(1, 2, 4))
    yield "spans.learned_rows", sorted((row, by, *span) for (by, rows), *span in spans["learned_rows"] for row in rows)


def _create_tables(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute("create schema spans; create table spans.generations (generation text, number bigint)")
    for table, columns in TABLES.items():
        if table in _BY_SPANS:
            own = columns.removeprefix("generation text, ")
            connection.execute(f"create table spans.{table} ({own}, first_number bigint, last_number bigint)")
            connection.execute(
                f"create view {table} as select * exclude (number, first_number, last_number) "
                f"from spans.generations join spans.{table} on number between first_number and last_number"
            )
        else:
            connection.execute(f"create table {table} ({columns})")


def _build(home: Path, path: Path) -> Path:
    tables: dict[str, Rows] = defaultdict(list)
    for table, rows in _everything(home):
        tables[table] += rows
    with connect(path) as connection:
        _create_tables(connection)
        for table, rows in tables.items():
            if rows:
                arrays = {str(number): list(column) for number, column in enumerate(zip(*rows, strict=True))}
                connection.from_arrow(pa.table(arrays)).insert_into(table)
    return path


def rebuild(home: Path) -> Path:
    make_private(home)
    with (
        replacing(home / DATABASE) as partial,
        TemporaryDirectory(dir=home if is_plain(home) else None, prefix=".") as scratch,
    ):
        shutil.move(_build(home, Path(scratch, DATABASE)), partial)
    return home / DATABASE


def _current(home: Path, scratch: Path) -> Path:
    """The home's own copy, unless it cannot be kept there, or would hold what an untrusted key signed."""
    if not (is_plain(home) and is_writable(home)) or untrusted_keys_of(home):
        return _build(home, scratch / DATABASE)
    with suppress(duckdb.Error), connect(home / DATABASE, read_only=True) as connection:
        if connection.table("built_from").fetchall() == [(VERSION, _fingerprint(home))]:
            return home / DATABASE
    return rebuild(home)


def query(home: Path, sql: str) -> tuple[list[str], Rows]:
    """Column names and rows. The database is brought up to date first, and is opened for reading only."""
    with TemporaryDirectory() as scratch, connect(_current(home, Path(scratch)), read_only=True) as connection:
        try:
            result = connection.sql(sql) if connection.extract_statements(sql) else None
            table = None if result is None else result.to_arrow_table()
        except duckdb.Error as error:
            raise InputError(f"{error}\nThe tables are {', '.join(TABLES)}.") from None
    if table is None:
        raise InputError("The query is empty, or has no result. Try `show tables`.")
    return table.column_names, list(zip(*(column.to_pylist() for column in table.columns), strict=True))
