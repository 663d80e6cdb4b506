"""Dagster's SQLite stores make an engine and a connection for each query, which is half of a tiny generation's time."""

from contextlib import contextmanager

import pytest
import sqlalchemy
from dagster import JobDefinition


@contextmanager
def kept_sqlite_connections():
    """While a job runs in this process, they keep both. Between jobs no file is open, so a home can be copied."""
    engines, running, execute = {}, [], JobDefinition.execute_in_process

    def create_engine(url, poolclass, connect_args=None):
        if not running:
            return sqlalchemy.create_engine(url, poolclass=poolclass, connect_args=connect_args or {})
        if url not in engines:
            engines[url] = sqlalchemy.create_engine(url, connect_args=connect_args or {})
            engines[url].dispose = lambda: None
        return engines[url]

    def execute_in_process(*arguments, **options):
        running.append(True)
        try:
            return execute(*arguments, **options)
        finally:
            running.pop()
            while engines:
                engines.popitem()[1].pool.dispose()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(JobDefinition, "execute_in_process", execute_in_process)
        for store in ("event_log.sqlite.sqlite_event_log", "runs.sqlite.sqlite_run_storage"):
            patch.setattr(f"dagster._core.storage.{store}.create_engine", create_engine)
        yield
