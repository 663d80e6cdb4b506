"""One model's part of a Dagster project: its names, its home and its stages."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dagster import AssetKey, DynamicPartitionsDefinition

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.registry.watch.target import Target
from mindxtrain_assets.resources.liveness import tags_of
from mindxtrain_assets.resources.services import SERVICES

RESOURCES = ("store", "executor", *SERVICES)


@dataclass(frozen=True)
class Namespace:
    """Without a name, assets, jobs and the sensor have their plain names. Resources never do, as hosts use those."""

    name: str | None
    home: Path
    target: Target
    stages: Mapping[str, Stage]
    sensor_logger: str | None = None
    """For the sensor's runs. In a host project they log as that project's do."""

    def __post_init__(self) -> None:
        if self.name is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", self.name):
            raise InputError(f"name: {self.name!r} cannot prefix Dagster's names. Use letters, digits and '_'.")

    def key(self, asset: str) -> AssetKey:
        return AssetKey([self.name, asset] if self.name else asset)

    def named(self, plain: str) -> str:
        """The name of a job, a sensor, a group or the partitions."""
        return f"{self.name}_{plain}" if self.name else plain

    def op_name(self, plain: str) -> str:
        return self.key(plain).to_python_identifier()

    def resource_key(self, plain: str) -> str:
        return f"mindxtrain_{self.named(plain)}"

    @property
    def resource_keys(self) -> set[str]:
        return set(map(self.resource_key, RESOURCES))

    def resource(self, context: Any, plain: str) -> Any:
        return getattr(context.resources, self.resource_key(plain))

    @cached_property
    def partitions(self) -> DynamicPartitionsDefinition:
        """One for each generation."""
        return DynamicPartitionsDefinition(name=self.named("generation"))

    @property
    def run_tags(self) -> dict[str, str]:
        return tags_of(self.home)

    def run_config(self, asset: str, **config: Any) -> dict[str, Any]:
        return {"ops": {self.op_name(asset): {"config": config}}}
