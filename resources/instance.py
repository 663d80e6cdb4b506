"""The one Dagster instance that the command line and the UI share."""

from pathlib import Path

from dagster import DagsterInstance
from filelock import FileLock

from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.home import is_writable, make_private, plain_path
from mindxtrain_assets.pipeline.executor import TrainingSlots

_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
code_servers:
  local_startup_timeout: 900
# How many generations train at once, wherever they were started. Other jobs do not wait.
concurrency:
  runs:
    tag_concurrency_limits:
      - key: dagster/partition
        limit: 1
"""


def training_limit(instance: DagsterInstance) -> int:
    """How many generations may train at once: the limit that the instance's queue has for them, or else 1."""
    queue = instance.get_concurrency_config().run_queue_config
    limits = (each for each in (queue.tag_concurrency_limits if queue else ()) if "value" not in each)
    return max(1, next((int(each["limit"]) for each in limits if each["key"] == "dagster/partition"), 1))


def slots_of(home: Path) -> TrainingSlots:
    """For training that is no Dagster run."""
    if not is_writable(home):
        return TrainingSlots(home, 1)
    with open_instance(home) as instance:
        return TrainingSlots(home, training_limit(instance))


def open_instance(home: Path) -> DagsterInstance:
    """Creates it on first use. dagster.yaml is the operator's to edit from then on."""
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
