"""MEI = Q^0.40 · Dt^0.20 · Pp^0.10 · M^0.15 · E^0.15, with the anchors of version 0.1."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean, geometric_mean
from typing import Literal

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.metrics.mei.record import LocalRecord, Record
from mindxtrain_assets.recipe.types import Share

WEIGHTS = {
    "quality": 0.40,
    "decode_throughput": 0.20,
    "prefill_throughput": 0.10,
    "memory": 0.15,
    "energy": 0.15,
}
UNMEASURED_ENERGY = 0.5

# Band: its weight, and each evaluation's baseline and ceiling.
Bands = Mapping[str, tuple[float, Mapping[str, tuple[float, float]]]]
SEALED: Bands = {
    "agentic": (0.35, {"mab": (0, 0.75)}),
    "instruction": (0.25, {"ifeval_strict_prompt": (0, 0.85), "mt_bench_2turn": (0, 0.85)}),
    "reasoning": (0.20, {"livebench_reasoning": (0, 0.65), "gpqa_diamond": (0.25, 0.55)}),
    "knowledge_code": (0.20, {"mmlu_pro": (0.10, 0.75), "bigcodebench_hard_pass1": (0, 0.45)}),
}
PROVISIONAL: Bands = {
    name: (weight + SEALED["agentic"][0] / 3, pool) for name, (weight, pool) in SEALED.items() if name != "agentic"
}
LOCAL: Bands = {
    "form": (0.5, {"valid_json": (0, 1), "clean_stop": (0, 1)}),
    "content": (
        0.5,
        dict.fromkeys(("field_accuracy", "text_similarity", "accuracy", "right_tool", "right_arguments"), (0, 1)),
    ),
}


class Score(Frozen):
    """The 1.x score, key for key."""

    composite: Share
    quality: Share
    decode_throughput: Share
    prefill_throughput: Share
    memory: Share
    energy: Share
    quality_bands: dict[str, float]
    mab_provisional: bool
    anchors_version: str = "0.1"
    notes: tuple[str, ...] = ()


class Basis(Frozen):
    """What a score rests on. Scores are compared only when `like` is equal."""

    profile: Literal["local", "standard"] = "standard"
    like: str = "standard"
    not_measured: tuple[str, ...] = ()


def _clamp(value: float) -> float:
    return min(1.0, max(0.0, value))


def _up(value: float, floor: float, ceiling: float) -> float:
    return _clamp(math.log(value / floor) / math.log(ceiling / floor)) if value > 0 else 0.0


def _down(value: float, floor: float, ceiling: float) -> float:
    return _clamp(math.log(ceiling / value) / math.log(ceiling / floor)) if value > 0 else 1.0


def _mean_rate(rates: Iterable[float]) -> float:
    measured = [rate for rate in rates if rate > 0]
    return geometric_mean(measured) if measured else 0.0


def _bands_for(record: Record) -> Bands:
    if isinstance(record, LocalRecord):
        return LOCAL
    return PROVISIONAL if record.mab_provisional else SEALED


def _band(pool: Mapping[str, tuple[float, float]], raw: Mapping[str, float]) -> float:
    present = [_clamp((raw[name] - low) / (high - low)) for name, (low, high) in pool.items() if name in raw]
    return fmean(present) if present else 0.0


def score(record: Record) -> Score:
    bands = _bands_for(record)
    values = {name: _band(pool, record.quality_raw) for name, (_, pool) in bands.items()}
    joules = record.energy_j_per_useful_token
    parts = {
        "quality": _clamp(math.prod(values[name] ** weight for name, (weight, _) in bands.items())),
        "decode_throughput": _up(_mean_rate(tier.ttg_tok_s for tier in record.tier_measurements), 3, 300),
        "prefill_throughput": _up(_mean_rate(tier.tpp_tok_s for tier in record.tier_measurements), 20, 5000),
        "memory": _down(record.peak_memory_gb, 0.5, 200),
        "energy": UNMEASURED_ENERGY if joules is None else _down(joules, 0.1, 100),
    }
    notes = []
    if bands is LOCAL:
        notes.append("Profile local: quality comes from the hold-out tasks. Not comparable with standard scores.")
    elif bands is PROVISIONAL:
        notes.append("Provisional: the agentic band is left out and its weight is shared among the others.")
    if joules is None:
        notes.append(f"Energy was not measured; the formula puts {UNMEASURED_ENERGY} in its place.")
    elif record.energy_estimated:
        notes.append("Energy is an estimate.")
    return Score.model_validate(
        parts
        | {
            "composite": _clamp(math.prod(parts[name] ** weight for name, weight in WEIGHTS.items())),
            "quality_bands": values,
            "mab_provisional": bands is not SEALED,
            "notes": notes,
        }
    )


def basis(record: Record) -> Basis:
    missing = ["energy"] if record.energy_j_per_useful_token is None else []
    if isinstance(record, LocalRecord):
        tiers = ",".join(str(size) for size in sorted(tier.context_tokens for tier in record.tier_measurements))
        like = f"local; tiers {tiers}; {','.join(sorted(record.quality_raw))}; {'no ' if missing else ''}energy"
        like += "" if record.engine.name == "transformers" else f"; engine {record.engine.name}"
        missing += [f"context tier {size}" for size in record.tiers_left_out]
        return Basis(profile="local", like=like, not_measured=tuple(missing))
    missing += [f"context tier {tier.context_tokens}" for tier in record.tier_measurements if not tier.ttg_tok_s]
    missing += [name for _, pool in _bands_for(record).values() for name in pool if name not in record.quality_raw]
    return Basis(not_measured=tuple(missing))


def describe(result: Score, rests_on: Basis) -> str:
    missing = f"; not measured: {', '.join(rests_on.not_measured)}" if rests_on.not_measured else ""
    return f"MEI={result.composite:.3f} ({rests_on.profile} profile{missing})"
