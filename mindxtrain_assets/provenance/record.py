"""The record that every artifact leaves in `lineage/<asset>.json`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from mindxtrain_assets.core.files import to_json
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.machine import Machine
from mindxtrain_assets.core.models import Frozen, read_model
from mindxtrain_assets.provenance.artifacts import RECORDS

TEMPLATE_DATE = "the date that the chat template prints"
_STORED_NAMES = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class CacheKey(Frozen):
    """Everything that decides an artifact's files. An equal key reuses the artifact."""

    model_config = _STORED_NAMES
    asset: str
    stage_version: int
    settings: dict[str, Any]
    inputs: dict[str, str]
    external_digests: Annotated[dict[str, str], Field(alias="outside")]
    """Of what it read from beyond the graph: source files, model files, the machine, a user's code."""

    @property
    def digest(self) -> str:
        return digest_json(self.model_dump(mode="json"))


class Record(Frozen):
    model_config = _STORED_NAMES
    schema_version: Literal["1"]
    cache_key: Annotated[CacheKey, Field(alias="cause")]
    key: str
    """The digest of the cache key."""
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


def template_date(run: Path) -> str | None:
    """The day for a generation's chat template to print: the recorded one, or else that of its shards."""
    shards = read_record(run, "packed_shards")
    return shards.cache_key.external_digests.get(TEMPLATE_DATE, shards.created_at[:10]) if shards else None
