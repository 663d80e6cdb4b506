"""What the stages say. Dagster stores it without row text; the command line prints it whole."""

import logging
import os
import sys
from functools import cache, partial
from typing import TextIO

from dagster import InitLoggerContext, logger

from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import printable
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.ui_words import for_the_ui


def stage_logs(log: logging.Logger, stage: str) -> tuple[Log, Log]:
    """One for progress, and one for notes."""

    def write(level: int, message: str) -> None:
        log.log(level, f"{stage}: {for_the_ui(message)}", extra={"whole": f"{stage}: {redact(message)}"})

    return partial(write, logging.INFO), partial(write, logging.WARNING)


@cache
def _uncaptured_stderr() -> TextIO:
    """While steps run, Dagster copies descriptor 2 into its compute logs. This one is taken before they start."""
    return os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="backslashreplace")


class _StageMessages(logging.StreamHandler):
    def emit(self, record: logging.LogRecord) -> None:
        if whole := getattr(record, "whole", None):
            print(
                printable(f"note: {whole}" if record.levelno >= logging.WARNING else whole),
                file=self.stream,
                flush=True,
            )


@logger(config_schema=None, description="Progress and notes on standard error, without Dagster's own events.")
def progress(_: InitLoggerContext) -> logging.Logger:
    messages = logging.Logger("mindxtrain", logging.INFO)
    messages.addHandler(_StageMessages(_uncaptured_stderr() if sys.stderr is sys.__stderr__ else sys.stderr))
    return messages
