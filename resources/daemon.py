"""Dagster's daemon, loading our code again every 15 minutes. Every minute, as it would, takes a tenth of a core."""

import logging
import os
import signal
import threading
import time

from dagster._daemon import controller
from dagster._daemon.cli import main

from mindxtrain_assets.resources.instance import reuse_compiled_sql


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGTERM)


def _is_news(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("Checking for new runs")


if __name__ == "__main__":
    if parent := os.environ.pop("MINDXTRAIN_PARENT", None):
        threading.Thread(target=_end_with, args=[int(parent)], daemon=True).start()
    reuse_compiled_sql()
    controller.RELOAD_WORKSPACE_INTERVAL = 900
    logging.getLogger("dagster.daemon.SensorDaemon").addFilter(_is_news)
    main()
