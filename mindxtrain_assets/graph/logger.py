"""Prints what the stages say, without Dagster's own events. Those are in the UI."""

import logging
import sys

from dagster import InitLoggerContext, logger

from mindxtrain_assets.core.text import printable


class _StageMessages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        meta = getattr(record, "dagster_meta", {})
        if not meta.get("dagster_event") and meta.get("orig_message", "").startswith(f"{meta.get('step_key')}: "):
            note = "note: " if record.levelno >= logging.WARNING else ""
            print(printable(f"{note}{meta['orig_message']}"), file=sys.stderr, flush=True)


@logger(config_schema=None, description="Progress and notes on standard error.")
def progress(_: InitLoggerContext) -> logging.Logger:
    messages = logging.Logger("mindxtrain", logging.INFO)
    messages.addHandler(_StageMessages())
    return messages
