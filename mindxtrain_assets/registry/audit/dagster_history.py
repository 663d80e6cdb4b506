"""Erases the sample text that releases before 2.1 stored in Dagster's history, which has no call for editing an event.

Today's runs store links in its place, so their events are left as they are.
"""

import json
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.home import plain_path

_WITH_ROW_TEXT = ("sample rows", "sample answers", "accuracy by field")
_COLUMNS = {"event_logs": "event", "asset_keys": "last_materialization"}


def _erase(entry: dict[str, Any]) -> dict[str, Any]:
    if entry.get("label") in _WITH_ROW_TEXT and "md_str" in entry.get("entry_data", ()):
        entry["entry_data"]["md_str"] = "Erased by a purge."
    return entry


def _scrub(database: Any, tables: list[str]) -> bool:
    """Says whether there was anything to erase."""
    from sqlalchemy import text

    has_changed = False
    for table, column in ((table, _COLUMNS[table]) for table in tables if table in _COLUMNS):
        query = text(f"select id, {column} from {table} where {column} like :samples")
        for number, stored in database.execute(query, {"samples": '%"sample %'}).fetchall():
            if (erased := json.loads(stored, object_hook=_erase)) != json.loads(stored):
                values, has_changed = {"erased": json.dumps(erased), "id": number}, True
                database.execute(text(f"update {table} set {column} = :erased where id = :id"), values)
    return has_changed


def _scrub_postgres(home: Path) -> None:
    from dagster import DagsterInstance

    with DagsterInstance.from_config(str(plain_path(home) / "dagster")) as instance:
        storage: Any = instance.event_log_storage
        if "Postgres" in type(storage).__name__:
            with storage.index_connection() as database:
                if _scrub(database, list(_COLUMNS)):  # Until the vacuum, a table's file holds each row as it was.
                    database.exec_driver_sql(f"vacuum full {', '.join(_COLUMNS)}")


def _scrub_sqlite(path: Path) -> None:
    from sqlalchemy import URL, NullPool, create_engine, exc, inspect

    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT", connect_args={"timeout": 60})
    try:
        with engine.connect() as database:
            # Free pages hold earlier versions of a row, and the events of runs that were deleted.
            if (
                _scrub(database, inspect(database).get_table_names())
                or database.exec_driver_sql("pragma freelist_count").scalar()
            ):
                database.exec_driver_sql("vacuum")
            database.exec_driver_sql("pragma wal_checkpoint(truncate)")
    except exc.DBAPIError as error:
        raise StageError(f"{path}: {error.orig}. Stop the UI, then purge again.") from None


def erase_samples(home: Path) -> None:
    settings = home / "dagster" / "dagster.yaml"
    if settings.exists() and "postgres" in settings.read_text().lower():
        _scrub_postgres(home)
    for path in sorted(home.glob("dagster/history/runs/*.db")):
        _scrub_sqlite(path)
