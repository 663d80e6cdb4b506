"""The one Dagster instance that the command line and the UI share."""

from pathlib import Path

from dagster import DagsterInstance
from filelock import FileLock

from mindxtrain_assets.core.files import write_atomic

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


def open_instance(home: Path) -> DagsterInstance:
    """Creates it on first use. dagster.yaml is the operator's to edit from then on."""
    folder = home / "dagster"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "dagster.lock"):
        if not (folder / "dagster.yaml").exists():
            write_atomic(folder / "dagster.yaml", _SETTINGS)
        instance = DagsterInstance.from_config(str(folder))
        # The stores make their tables on first use, which two processes must not do at once.
        instance.get_dynamic_partitions("generation")
        instance.get_runs(limit=1)
    return instance
