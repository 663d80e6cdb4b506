"""The record that every artifact leaves in `lineage/<asset>.json`."""

from pathlib import Path
from typing import Any, Literal

from mindxtrain_assets.core.files import to_json
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.machine import Machine
from mindxtrain_assets.core.models import Frozen, read_model
from mindxtrain_assets.pipeline.stages import RECORDS, STAGES
from mindxtrain_assets.recipe.schema import Recipe


class Cause(Frozen):
    """Everything that decides an artifact's files. An equal cause reuses the artifact."""

    asset: str
    stage_version: int
    settings: dict[str, Any]
    inputs: dict[str, str]
    outside: dict[str, str]
    """Digests of what it read from beyond the graph: source files, model files, the machine."""

    @property
    def key(self) -> str:
        return digest_json(self.model_dump(mode="json"))

    @property
    def is_of_this_release(self) -> bool:
        return self.stage_version == STAGES[self.asset].version

    def follows(self, recipe: Recipe) -> bool:
        """An earlier version of a stage is held only to the keys that it knew."""
        now = STAGES[self.asset].settings(recipe)
        return now == self.settings if self.is_of_this_release else now | self.settings == now


class Record(Frozen):
    schema_version: Literal["1"]
    cause: Cause
    key: str
    paths: tuple[str, ...]
    digest: str
    files: dict[str, str]
    summary: dict[str, Any]
    """Figures for people. Never row text, because the manifest repeats it and may be published."""
    notes: tuple[str, ...]
    created_at: str
    seconds: float
    machine: Machine
    libraries: dict[str, str]

    def to_json(self) -> str:
        """The bytes of its file. Verifying writes them again from the manifest's copy, so they must not vary."""
        return to_json(self.model_dump(mode="json")) + "\n"


def record_path(run: Path, asset: str) -> Path:
    return run / RECORDS / f"{asset}.json"


def read_record(run: Path, asset: str) -> Record | None:
    path = record_path(run, asset)
    return read_model(Record, path, "lineage record") if path.exists() else None
