"""lineage.duckdb: a copy of what the run folders and the ledger say, for SQL. It holds no row text."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, replacing, to_json
from mindxtrain_assets.core.hashing import digest_file, digest_json
from mindxtrain_assets.core.home import is_plain, is_writable, make_private
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.provenance.signing.keys import untrusted_keys_of
from mindxtrain_assets.provenance.signing.tombstones import kept_for
from mindxtrain_assets.registry.audit.rows import fates
from mindxtrain_assets.registry.status import champion_names, describe
from mindxtrain_assets.stages.corpus_tables.warehouse import connect
from mindxtrain_assets.stages.gate.verdicts import verdicts_of

VERSION, DATABASE = "1", "lineage.duckdb"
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
Rows = list[tuple[Any, ...]]


def _of_generation(registry: Registry, run: RunFolder, champions: list[str | None]) -> Iterator[tuple[str, Rows]]:
    facts, name, learned = describe(registry, run, champions), run.name, run.learned()
    facts["manifest"] = run.manifest_digest if run.is_sealed else None
    yield "generations", [tuple(facts[column.split()[0]] for column in TABLES["generations"].split(","))]
    records = run.records()
    yield "assets", [(name, asset, r.digest, r.key, r.created_at, r.seconds) for asset, r in records.items()]
    yield "asset_inputs", [(name, asset, *pair) for asset, r in records.items() for pair in r.cache_key.inputs.items()]
    if "dream_snapshot" in records:
        files = read_json(run.checked("dream_snapshot", "snapshot/files.json"))["files"]
        yield "source_files", [(name, f["file"], f["agent"], f["blake3"], f["bytes"]) for f in files]
    yield "row_fates", [(name, line["row_id"], line["file"], line["line"], line["fate"]) for line in fates(run)]
    yield "learned_rows", [(name, row, by) for by, rows in learned.handed_down(name).inherited.items() for row in rows]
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
    for run in generations_in(home):
        yield from _of_generation(registry, run, champions)


def _build(home: Path, path: Path) -> Path:
    with connect(path) as connection:
        for table, columns in TABLES.items():
            connection.execute(f"create table {table} ({columns})")
        for table, rows in _everything(home):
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
