"""Moves rows into and out of the DuckDB file that dbt builds in. It holds ids and places, never row text."""

from collections.abc import Iterable
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from mindxtrain_assets.corpus.snapshot import ROWS
from mindxtrain_assets.recipe.schema import Recipe

_ROW_SCHEMA = pa.schema(
    [("file", pa.string()), ("line", pa.int64()), ("position", pa.int64())]
    + [(name, pa.string()) for name in ("agent", "written_at", "row_id", "prompt_id", "reason")]
)


def _connect(database: Path) -> duckdb.DuckDBPyConnection:
    offline: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    return duckdb.connect(database, config=offline)


def dbt_variables(recipe: Recipe) -> dict[str, int | float | None]:
    """Numbers only, so that nothing a user wrote becomes SQL."""
    data = recipe.data
    return {
        "holdout_buckets": round(data.holdout_share * 10_000),
        "hold_newest_cycle": int(data.holdout.newest_cycle),
        "cycle_gap_minutes": data.holdout.cycle_gap_minutes,
        "max_samples": data.max_samples or 0,
        "seed": recipe.meta.seed,
    }


def load_snapshot(snapshot: Path, database: Path) -> None:
    options = pyarrow.json.ParseOptions(explicit_schema=_ROW_SCHEMA)
    with _connect(database) as connection:
        connection.register("incoming", pyarrow.json.read_json(snapshot / ROWS, parse_options=options))
        connection.execute("create table snapshot_rows as select * from incoming")


def export_models(database: Path, models: Iterable[str], folder: Path) -> dict[str, int]:
    """Writes each model as sorted Parquet, whose bytes repeat where a DuckDB file's do not."""
    counts = {}
    with _connect(database) as connection:
        for model in models:
            table = connection.table(model).order("all").to_arrow_table().combine_chunks()
            pq.write_table(table, folder / f"{model}.parquet")
            counts[model] = table.num_rows
    return counts
