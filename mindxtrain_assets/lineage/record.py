"""The record that every artifact leaves in `lineage/<asset>.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from mindxtrain_assets.core.files import to_json
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.machine import Machine
from mindxtrain_assets.core.models import Frozen, read_model
from mindxtrain_assets.lineage.stages import RECORDS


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

    def differences(self, other: "Cause") -> list[str]:
        names = [] if self.stage_version == other.stage_version else ["the stage's version"]
        pairs: list[tuple[Mapping[str, Any], Mapping[str, Any]]] = [
            (self.settings, other.settings),
            (self.inputs, other.inputs),
            (self.outside, other.outside),
        ]
        return names + [key for a, b in pairs for key in sorted({*a, *b}) if a.get(key) != b.get(key)]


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
