"""manifest.json. Version 1 is the 1.x file; version 2 adds `lineage` after the same keys; version 3, of a
published model, adds `public` in its place. Version 4 is version 2 with the source files counted and not listed."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mindxtrain_assets.core.machine import Machine
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.provenance.ancestry import Origin
from mindxtrain_assets.provenance.base_model import BaseModelPin
from mindxtrain_assets.provenance.record import Record

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
OptionalDigest = Annotated[str, Field(pattern=r"^([0-9a-f]{64})?$")]

# Each 1.x digest, and the path in the run folder that it covers.
HASHED_PATHS = {
    "config_yaml": "config.snapshot.yaml",
    "checkpoint": "checkpoint",
    "dataset": "dataset_manifest.json",
    "eval_json": "eval/lm_eval.json",
    "autotune_plan": "autotune_plan.json",
}


class Digests(Frozen):
    config_yaml: Digest
    dataset: OptionalDigest = ""
    checkpoint: Digest
    eval_json: OptionalDigest = ""
    autotune_plan: OptionalDigest = ""
    attempt_diff: OptionalDigest = ""


class Inft(Frozen):
    chain: Literal["base_sepolia", "base"] = "base_sepolia"
    contract: str = ""
    token_id: int = 0


class Asa(Frozen):
    network: Literal["mainnet", "testnet"] = "mainnet"
    asset_id: int = 0


class OnChain(Frozen):
    inft: Inft = Inft()
    asa: Asa = Asa()
    erc8004_attestation: str = ""


class TimeAttestation(Frozen):
    attested: bool = False
    unix_18dp: str = ""
    utc: str = ""
    consensus: str = "offline"
    confidence_ms: float = 0.0
    anchor_count_24h: int = 0
    promised_by: str = ""


class Source(Frozen):
    file: str
    agent: str
    blake3: Digest
    bytes: int


class Lineage(Frozen):
    synthetic: bool
    sources: tuple[Source, ...] | None = Field(None, exclude_if=lambda sources: sources is None)
    source_count: int | None = Field(None, exclude_if=lambda count: count is None)
    """In place of `sources`, which `snapshot/files.json` lists too."""
    base_model: BaseModelPin
    parent: Origin | None
    hardware: Machine
    """The machine that trained. Each asset's record names its own."""
    packages: dict[str, str]
    assets: dict[str, Record]

    @property
    def files_read(self) -> int:
        return self.source_count or len(self.sources or ())


class Public(Frozen):
    run_manifest: Digest
    """Of the run's own manifest. It commits to all that is not shown: sources, agents, settings, machines, notes."""
    base_revision: str | None = None
    base_files: OptionalDigest = ""
    parent_checkpoint: OptionalDigest = ""


class Manifest(Frozen):
    schema_version: Literal["1", "2", "3", "4"] = "1"
    run_id: str
    owner: str = "mindx"
    created_at: datetime | None = None
    base_model: str
    rocm_version: str = ""
    gfx_arch: str = ""
    git_sha: str = ""
    blake3: Digests
    hf_repo_id: str = ""
    lighthouse_cid: str = ""
    vllm_serve_url: str = ""
    on_chain: OnChain = OnChain()
    eval_summary: dict[str, float] = Field(default_factory=dict)
    promotion_bypassed: bool = False
    promotion_bypass_reasons: tuple[str, ...] = ()
    time_attestation: TimeAttestation = TimeAttestation()
    lineage: Lineage | None = None
    public: Public | None = Field(None, exclude_if=lambda public: public is None)

    @model_validator(mode="after")
    def _version_matches_content(self) -> Self:
        if (self.schema_version in ("2", "4")) != (self.lineage is not None):
            raise ValueError("lineage belongs to schema_version 2 and 4, and only to them")
        if lineage := self.lineage:
            given = {"2": lineage.sources is not None, "4": lineage.source_count is not None}
            if [version for version in given if given[version]] != [self.schema_version]:
                raise ValueError("lineage has sources in schema_version 2, and source_count in 4")
        if (self.schema_version == "3") != (self.public is not None):
            raise ValueError("public belongs to schema_version 3, and only to it")
        return self
