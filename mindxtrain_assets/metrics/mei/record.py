"""What was measured on a model: the 1.x record, and the shorter one of the `local` profile."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from mindxtrain_assets.core.models import Frozen, read_model
from mindxtrain_assets.recipe.measure import STANDARD_TIERS
from mindxtrain_assets.recipe.types import Count, Share, Text


class Latency(Frozen):
    p50_ms: NonNegativeFloat
    p95_ms: NonNegativeFloat
    p99_ms: NonNegativeFloat
    ci_low_p95: NonNegativeFloat
    ci_high_p95: NonNegativeFloat
    sample_n: Count

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if not (self.p50_ms <= self.p95_ms <= self.p99_ms and self.ci_low_p95 <= self.p95_ms <= self.ci_high_p95):
            raise ValueError("needs p50_ms <= p95_ms <= p99_ms and ci_low_p95 <= p95_ms <= ci_high_p95")
        return self


class Tier(Frozen):
    context_tokens: Count
    tpp_tok_s: NonNegativeFloat
    ttg_tok_s: NonNegativeFloat
    bytes_per_sec: NonNegativeFloat
    ttft: Latency
    tpot: Latency
    itl: Latency


class Point(Frozen):
    concurrency: Count
    aggregate_throughput_tok_s: NonNegativeFloat
    p99_ttft_ms: NonNegativeFloat
    goodput_fraction: Share = 0.0


class Quantization(Frozen):
    scheme: Text
    bpw: float = Field(gt=0)
    calibration_corpus: str = ""


class Hardware(Frozen):
    cpu_sku: Text
    simd_class: str = ""
    gpu_sku: str = ""
    os_kernel: str = ""
    dram_channel_count: NonNegativeInt = 0
    dram_clock_mhz: NonNegativeInt = 0
    gpu_clock_mhz: NonNegativeInt = 0


OUR_DECODER = "mindxtrain"
"""The engine of a local record whose model runs on prefix trees."""


class Engine(Frozen):
    name: Literal["llama.cpp", "ollama", "vllm", "sglang", "transformers", "bankml", "mindxtrain"]
    commit_sha: Text
    config: dict[str, str] = Field(default_factory=dict)


class _Measured(Frozen):
    model_id: Text
    model_sha256: Annotated[str, Field(min_length=8)]
    tokenizer_revision: Text
    quantization: Quantization
    hardware: Hardware
    engine: Engine
    seed: NonNegativeInt
    warmup_requests: NonNegativeInt = 5
    sample_size: Count = 100
    tier_measurements: tuple[Tier, ...] = Field(min_length=1)
    peak_memory_gb: NonNegativeFloat
    energy_j_per_useful_token: float | None = None
    energy_estimated: bool = False
    quality_raw: dict[str, float] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _estimate_has_a_value(self) -> Self:
        if self.energy_estimated and self.energy_j_per_useful_token is None:
            raise ValueError("energy_estimated needs a value in energy_j_per_useful_token")
        return self


class StandardRecord(_Measured):
    concurrency: tuple[Point, ...]
    kv_cache_gb_at_32k: NonNegativeFloat
    quality_pool_version: str = "v0.1"
    mab_provisional: bool = True

    @model_validator(mode="after")
    def _has_every_tier(self) -> Self:
        if tuple(sorted(tier.context_tokens for tier in self.tier_measurements)) != STANDARD_TIERS:
            raise ValueError(f"tier_measurements needs exactly one entry for each of {STANDARD_TIERS}")
        return self


class LocalRecord(_Measured):
    schema_version: Literal["1"] = "1"
    profile: Literal["local"] = "local"
    tiers_left_out: tuple[int, ...] = ()


Record = StandardRecord | LocalRecord


def read_record(path: Path) -> Record:
    try:
        is_local = json.loads(path.read_bytes())["profile"] == "local"
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        is_local = False  # Reading it as a standard record names what is wrong.
    return read_model(LocalRecord, path, "MEI record") if is_local else read_model(StandardRecord, path, "MEI record")
