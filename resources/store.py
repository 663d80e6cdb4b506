"""The home, as a resource."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Self

from dagster import ConfigurableResource, DagsterInstance, InitResourceContext
from pydantic import Field, PrivateAttr

from mindxtrain_assets.pipeline.executor import TrainingSlots
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.release.forgetting import uphold_tombstones
from mindxtrain_assets.resources.instance import training_limit
from mindxtrain_assets.resources.liveness import alive


class StoreResource(ConfigurableResource):
    """Keeps generations, the ledger and the caches."""

    home: str
    slots_home: str = Field(description="Models that name the same folder share the limit on training at once.")
    _is_upheld: bool = PrivateAttr(default=False)

    @contextmanager
    def yield_for_execution(self, context: InitResourceContext) -> Iterator[Self]:
        with alive(Path(self.home), context.run.run_id) if context.run else nullcontext():
            yield self

    def uphold_tombstones(self, log: Log) -> None:
        """Holds the home against all tombstones, once in each run."""
        if not self._is_upheld:
            uphold_tombstones(Path(self.home), log)
            self._is_upheld = True

    def slots(self, instance: DagsterInstance) -> TrainingSlots:
        return TrainingSlots(Path(self.slots_home), training_limit(instance))
