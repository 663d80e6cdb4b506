"""Erases the sample text that Dagster's history shows. Dagster has no call for editing an event."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.home import plain_path

WITH_ROW_TEXT = ("sample rows", "sample answers")
_ERASED = "Erased by a purge."
_COLUMNS = {"event_logs": "event", "asset_keys": "last_materialization"}


def _erase(entry: dict[str, Any]) -> dict[str, Any]:
    if entry.get("label") in WITH_ROW_TEXT and "entry_data" in entry:
        entry["entry_data"]["md_str"] = _ERASED
    return entry


def _scrub(database: sqlite3.Connection) -> None:
    database.execute("pragma secure_delete = on")
    tables = {name for (name,) in database.execute("select name from sqlite_master")}
    for table, column in ((table, column) for table, column in _COLUMNS.items() if table in tables):
        for label in WITH_ROW_TEXT:
            query = f"select rowid, {column} from {table} where instr({column}, ?)"
            for number, text in database.execute(query, [label]).fetchall():
                erased = json.dumps(json.loads(text, object_hook=_erase))
                database.execute(f"update {table} set {column} = ? where rowid = ?", [erased, number])
    database.commit()
    database.execute("vacuum")  # Free pages hold earlier versions of a row.
    database.execute("pragma wal_checkpoint(truncate)")


def _scrub_postgres(storage: Any) -> None:
    from sqlalchemy import text

    with storage.index_connection() as database:
        for table, column in _COLUMNS.items():
            for label in WITH_ROW_TEXT:
                query = text(f"select id, {column} from {table} where strpos({column}, :label) > 0")
                for number, stored in database.execute(query, {"label": label}).fetchall():
                    values = {"erased": json.dumps(json.loads(stored, object_hook=_erase)), "id": number}
                    database.execute(text(f"update {table} set {column} = :erased where id = :id"), values)
            database.execute(text(f"vacuum full {table}"))  # Until then the table's file holds each row as it was.


def erase_samples(home: Path) -> None:
    settings = home / "dagster" / "dagster.yaml"
    if settings.exists() and "postgres" in settings.read_text().lower():
        from dagster import DagsterInstance

        with DagsterInstance.from_config(str(plain_path(home) / "dagster")) as instance:
            if "Postgres" in type(instance.event_log_storage).__name__:
                _scrub_postgres(instance.event_log_storage)
    for path in sorted(home.glob("dagster/history/runs/*.db")):
        try:
            with closing(sqlite3.connect(path, timeout=60)) as database:
                _scrub(database)
        except sqlite3.Error as error:
            raise StageError(f"{path}: {error}. Stop the UI, then purge again.") from None
