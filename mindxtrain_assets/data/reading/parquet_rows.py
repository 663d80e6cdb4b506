"""Parquet. A row's number stands for its line."""

from collections.abc import Iterator
from typing import IO, Any

from mindxtrain_assets.core.errors import first_line
from mindxtrain_assets.data.reading import limits
from mindxtrain_assets.data.reading.keys import key_names
from mindxtrain_assets.data.reading.read import Read, read_value
from mindxtrain_assets.recipe.data import Fields

BATCH_ROWS = 128


def _pruned(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _pruned(inner) for key, inner in value.items() if inner is not None}
    return [_pruned(inner) for inner in value] if isinstance(value, list) else value


def without_padding(row: dict[str, Any]) -> dict[str, Any]:
    """Arrow gives every object of a column the keys of all the others, as nulls."""
    return {name: _pruned(value) for name, value in row.items()}


def _characters(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_characters, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str) else 0


def read_parquet_rows(file: IO[bytes], fields: Fields) -> Iterator[Read]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    line = 0
    try:
        table = pq.ParquetFile(file)
        names = table.schema_arrow.names
        if twice := key_names({name: 1 for name in names if names.count(name) > 1}):
            yield Read(1, reason=f"has the column {twice} twice; keep one", stops_run=True)
            return
        for batch in table.iter_batches(BATCH_ROWS, use_threads=False):
            for row in batch.to_pylist(maps_as_pydicts="strict"):
                line += 1
                is_long = _characters(row) > limits.MAX_CHARACTERS
                read = (
                    Read(line, reason=limits.too_long()) if is_long else read_value(line, without_padding(row), fields)
                )
                yield read.of(row)
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        yield Read(
            line + 1, reason=f"the Parquet file is damaged or cut short: {first_line(error)[:80]}", stops_run=True
        )
