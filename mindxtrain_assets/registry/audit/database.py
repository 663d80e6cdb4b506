"""lineage.duckdb: a copy of what the run folders and the ledger say, for SQL. It holds no row text."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import replacing, to_json
from mindxtrain_assets.core.hashing import digest_file, digest_json
from mindxtrain_assets.core.home import is_plain, is_writable, make_private
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.provenance.signing.keys import untrusted_keys_of
from mindxtrain_assets.provenance.signing.tombstones import kept_for
from mindxtrain_assets.registry.audit.row_tables import BY_SPANS, GENERATIONS, Earlier, Rows, RowTables, read_earlier
from mindxtrain_assets.registry.status import RowCounts, champion_names, describe_lineage
from mindxtrain_assets.stages.corpus_tables.warehouse import connect
from mindxtrain_assets.stages.gate.verdicts import verdicts_of

VERSION, DATABASE = "3", "lineage.duckdb"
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


def _of_generation(
    registry: Registry, run: RunFolder, champions: list[str | None], counts: RowCounts
) -> Iterator[tuple[str, Rows]]:
    name, facts = run.name, describe_lineage(registry, run, champions, counts)
    facts["manifest"] = run.manifest_digest if run.is_sealed else None
    yield "generations", [tuple(facts[column.split()[0]] for column in TABLES["generations"].split(","))]
    records = run.records()
    yield "assets", [(name, asset, r.digest, r.key, r.created_at, r.seconds) for asset, r in records.items()]
    yield "asset_inputs", [(name, asset, *pair) for asset, r in records.items() for pair in r.cache_key.inputs.items()]
    for v in verdicts_of(run).values():
        yield "findings", [(name, v.champion, v.at, v.word, f.what, f.result, str(f)) for f in v.findings]


def _fingerprint(home: Path) -> str:
    patterns = ("ledger.jsonl", "runs/*/lineage/*.json", "runs/*/manifest.json", "gates/*/*.json")
    paths = sorted(path for pattern in patterns for path in home.glob(pattern))
    forgotten = sorted(kept_for(home).row_ids)
    return digest_json([VERSION, forgotten, [(path.relative_to(home).as_posix(), digest_file(path)) for path in paths]])


def _everything(home: Path, earlier: Earlier) -> Iterator[tuple[str, Rows]]:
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
    row_tables = RowTables(runs := generations_in(home), earlier)
    for run, counts in zip(runs, row_tables.counts, strict=True):
        yield from _of_generation(registry, run, champions, counts)
    yield from row_tables


def _create_tables(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute(f"create schema spans; create table spans.generations ({GENERATIONS})")
    for table, columns in TABLES.items():
        if table in BY_SPANS:
            own = columns.removeprefix("generation text, ")
            connection.execute(f"create table spans.{table} ({own}, first_number bigint, last_number bigint)")
            connection.execute(
                f"create view {table} as select * exclude (number, key, first_number, last_number) "
                f"from spans.generations join spans.{table} on number between first_number and last_number"
            )
        else:
            connection.execute(f"create table {table} ({columns})")


def _build(home: Path, path: Path, earlier: Earlier) -> Path:
    tables: dict[str, Rows] = defaultdict(list)
    for table, rows in _everything(home, earlier):
        tables[table] += rows
    with connect(path) as connection:
        _create_tables(connection)
        for table, rows in tables.items():
            if rows:
                arrays = {str(number): list(column) for number, column in enumerate(zip(*rows, strict=True))}
                connection.from_arrow(pa.table(arrays)).insert_into(table)
    return path


def rebuild(home: Path, earlier: Earlier | None = None) -> Path:
    make_private(home)
    with (
        replacing(home / DATABASE) as partial,
        TemporaryDirectory(dir=home if is_plain(home) else None, prefix=".") as scratch,
    ):
        shutil.move(_build(home, Path(scratch, DATABASE), earlier or Earlier()), partial)
    return home / DATABASE


def _current(home: Path, scratch: Path) -> Path:
    """The home's own copy, unless it cannot be kept there, or would hold what an untrusted key signed."""
    if not (is_plain(home) and is_writable(home)) or untrusted_keys_of(home):
        return _build(home, scratch / DATABASE, Earlier())
    earlier = None
    with suppress(duckdb.Error), connect(home / DATABASE, read_only=True) as connection:
        built_from = connection.table("built_from").fetchall()
        if built_from == [(VERSION, _fingerprint(home))]:
            return home / DATABASE
        if [version for version, _ in built_from] == [VERSION]:
            earlier = read_earlier(connection)
    return rebuild(home, earlier)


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
