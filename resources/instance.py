"""The one Dagster instance that the command line and the UI share."""

import json
from functools import lru_cache
from pathlib import Path

from dagster import DagsterInstance
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage
from filelock import FileLock
from sqlalchemy import Engine, NullPool, create_engine

from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.home import make_private, plain_path

_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
# Training takes every core, so generations wait their turn. `status` and `rollback` do not.
concurrency:
  runs:
    tag_concurrency_limits:
      - key: dagster/partition
        limit: 1
"""


@lru_cache(maxsize=32)
def _engine(url: str, options: str) -> Engine:
    return create_engine(url, poolclass=NullPool, connect_args=json.loads(options))


def reuse_compiled_sql() -> None:
    """Dagster's SQLite stores make an engine for each query, and so compile each anew. These hold no connection."""

    def kept(url: str, poolclass: type, connect_args: dict[str, float] | None = None) -> Engine:
        return _engine(url, json.dumps(connect_args or {}))

    for store in (sqlite_event_log, sqlite_run_storage):
        vars(store)["create_engine"] = kept


def open_instance(home: Path) -> DagsterInstance:
    """Creates it on first use. dagster.yaml is the operator's to edit from then on."""
    reuse_compiled_sql()
    make_private(home)
    folder = home / "dagster"
    folder.mkdir(exist_ok=True)
    with FileLock(home / "dagster.lock"):
        if not (folder / "dagster.yaml").exists():
            write_atomic(folder / "dagster.yaml", _SETTINGS)
        instance = DagsterInstance.from_config(str(plain_path(home) / "dagster"))
        # The stores make their tables on first use, which two processes must not do at once.
        instance.get_dynamic_partitions("generation")
        instance.get_runs(limit=1)
    return instance
