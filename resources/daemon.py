"""Dagster's daemon, ending with the process that started it, and without a line for each tick."""

import logging
from importlib.metadata import entry_points

from mindxtrain_assets.resources.processes import end_with_parent


def _is_news(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("Checking for new runs")


if __name__ == "__main__":
    end_with_parent()
    logging.getLogger("dagster.daemon.SensorDaemon").addFilter(_is_news)
    entry_points(group="console_scripts")["dagster-daemon"].load()()
