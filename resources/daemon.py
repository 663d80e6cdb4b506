"""Dagster's daemon, loading our code again every 15 minutes. Every minute, as it would, takes a tenth of a core."""

from dagster._daemon import controller
from dagster._daemon.cli import main

if __name__ == "__main__":
    controller.RELOAD_WORKSPACE_INTERVAL = 900
    main()
