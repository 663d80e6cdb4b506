"""Moves rows into and out of the DuckDB file that dbt builds in. It holds ids and places, never row text."""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.data.parsed import ROWS, former_ids_in
from mindxtrain_assets.provenance.ancestry import read_parent, read_tombstones
from mindxtrain_assets.provenance.artifacts import CURATION, DREAM_SNAPSHOT, PARENT, TOMBSTONES, Artifact
from mindxtrain_assets.recipe.schema import Recipe

_ROW_SCHEMA = pa.schema(
    [("file", pa.string()), ("line", pa.int64()), ("position", pa.int64()), ("was_trained", pa.bool_())]
    + [
        (name, pa.string())
        for name in ("agent", "written_at", "row_id", "prompt_id", "reason", "cause", "time", "session")
    ]
)
_EXCLUDED_SCHEMA = pa.schema([(name, pa.string()) for name in ("row_id", "cause", "reason")])


def connect(database: Path, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    offline: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    return duckdb.connect(database, read_only=read_only, config=offline)


def dbt_variables(recipe: Recipe) -> dict[str, int | float | None]:
    """Numbers only, so that nothing a user wrote becomes SQL."""
    data = recipe.data
    return {
        "holdout_buckets": round(data.holdout_share * 10_000),
        "validation_buckets": round(data.holdout.validation_share * 10_000),
        "hold_newest_cycle": int(data.holdout.newest_cycle),
        "newest_prompts": data.holdout.newest_prompts or 0,
        "cycle_gap_minutes": data.holdout.cycle_gap_minutes,
        "max_samples": data.max_samples or 0,
        "max_rows_per_agent": data.max_rows_per_agent or 0,
        "seed": recipe.meta.seed,
        "replay_ratio": recipe.incremental.replay_ratio,
        "max_replay_rows": recipe.incremental.max_replay_rows,
    }


def _prompts_learned_otherwise(snapshot: Path, learned: set[str]) -> set[str]:
    """A row that is now read otherwise is new to training. The weights have seen it, so it must not be held out."""
    with (snapshot / ROWS).open("rb") as lines:
        rows = (json.loads(line) for line in lines if learned and b'"former_id' in line)
        return {row["prompt_id"] for row in rows if row["prompt_id"] and not learned.isdisjoint(former_ids_in(row))}


def load_sources(path_of: Callable[[Artifact], Path], database: Path) -> None:
    """Fills dbt's source tables from the assets that `path_of` locates."""
    options = pyarrow.json.ParseOptions(explicit_schema=_ROW_SCHEMA, unexpected_field_behavior="ignore")
    parent = read_parent(path_of(PARENT))
    read_otherwise = _prompts_learned_otherwise(path_of(DREAM_SNAPSHOT), parent.learned.row_ids)
    rows = pyarrow.json.read_json(path_of(DREAM_SNAPSHOT) / ROWS, parse_options=options)
    # A learned row keeps its id and gets another prompt id when data.transforms changes.
    is_learned = pc.is_in(rows["row_id"], pa.array(parent.learned.row_ids, pa.string()))
    read_otherwise.update(rows["prompt_id"].filter(is_learned).to_pylist())
    learned = sorted({*parent.learned.row_ids, *parent.learned.prompt_ids, *read_otherwise} - {*parent.new_to_method})
    tables = {
        "snapshot_rows": rows,
        "excluded_rows": pa.Table.from_pylist(read_json(path_of(CURATION))["excluded"], _EXCLUDED_SCHEMA),
        "learned_ids": pa.table({"id": pa.array(learned, pa.string())}),
        "tombstoned_rows": pa.table({"row_id": pa.array(read_tombstones(path_of(TOMBSTONES)).row_ids, pa.string())}),
    }
    with connect(database) as connection:
        for name, table in tables.items():
            connection.from_arrow(table).create(name)


def export_models(database: Path, models: Iterable[str], folder: Path) -> dict[str, int]:
    """Writes each model as sorted Parquet, whose bytes repeat where a DuckDB file's do not."""

    def export(model: str) -> tuple[str, int]:
        with connection.cursor() as own:
            table = own.table(model).order("all").to_arrow_table().combine_chunks()
        pq.write_table(table, folder / f"{model}.parquet")
        return model, table.num_rows

    with connect(database) as connection, ThreadPoolExecutor(2) as pool:  # One is written while the next is sorted.
        return dict(pool.map(export, models))
