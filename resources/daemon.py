"""Dagster's daemon, loading our code again every 15 minutes. Every minute, as it would, takes a tenth of a core."""

import logging

from dagster._daemon import controller
from dagster._daemon.cli import main

from mindxtrain_assets.resources.processes import end_with_parent


def _is_news(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("Checking for new runs")


if __name__ == "__main__":
    end_with_parent()
    controller.RELOAD_WORKSPACE_INTERVAL = 900
    logging.getLogger("dagster.daemon.SensorDaemon").addFilter(_is_news)
    main()
