"""MEI of both models, and how much of the difference is noise."""

import math

import numpy as np

from mindxtrain_assets.metrics.mei import formula
from mindxtrain_assets.metrics.mei.record import LocalRecord, Record
from mindxtrain_assets.stages.gate.bootstrap import draws, interval
from mindxtrain_assets.stages.gate.tasks import ByPrompt
from mindxtrain_assets.stages.gate.verdict import Difference, Finding, Result


def _mei(record: Record, quality: dict[str, float]) -> float:
    return formula.score(record.model_copy(update={"quality_raw": quality})).composite


def _timing_noise(record: Record) -> float:
    """The share of its score that it would lose if every request had been as slow as the 95th percentile."""
    slowed = tuple(
        tier.model_copy(
            update={
                "tpp_tok_s": tier.tpp_tok_s * tier.ttft.p50_ms / (tier.ttft.p95_ms or 1),
                "ttg_tok_s": tier.ttg_tok_s * tier.tpot.p50_ms / (tier.tpot.p95_ms or 1),
            }
        )
        for tier in record.tier_measurements
    )
    usual, slow = formula.score(record), formula.score(record.model_copy(update={"tier_measurements": slowed}))
    rates = [name for name in ("decode_throughput", "prefill_throughput") if getattr(usual, name)]
    return 1 - math.prod((getattr(slow, name) / getattr(usual, name)) ** formula.WEIGHTS[name] for name in rates)


def _on_the_same_prompts(ours: Record, theirs: Record, by_prompt: ByPrompt, confidence: float) -> Difference:
    prompts = sorted({prompt for pairs in by_prompt.values() for prompt in pairs})
    table = np.array(
        [[pairs.get(prompt, (0, 0, 0)) for pairs in by_prompt.values()] for prompt in prompts], dtype=float
    )

    def both(sums: np.ndarray) -> tuple[float, float]:
        present = [(metric, row) for metric, row in zip(by_prompt, sums.tolist(), strict=True) if row[2]]
        return tuple(  # type: ignore[return-value]
            _mei(record, {metric: row[side] / row[2] for metric, row in present})
            for side, record in enumerate((theirs, ours))
        )

    resampled = np.array([both(sums) for sums in np.tensordot(draws(len(prompts)), table, 1)])
    champion, challenger = both(table.sum(0))
    changes = interval(resampled[:, 1] - resampled[:, 0], confidence)
    return Difference(champion=champion, challenger=challenger, interval=changes, prompts=len(prompts))


def compare_mei(ours: Record, theirs: Record, same_shape: bool, by_prompt: ByPrompt, confidence: float) -> Finding:
    """Merged models of one base differ in speed only by the machine's noise, so both get the challenger's."""

    def finding(result: Result, reason: str, measured: Difference | None = None) -> Finding:
        return Finding(check="mei_is_kept", what="MEI", result=result, reason=reason, difference=measured)

    is_local = isinstance(ours, LocalRecord)
    if not ((is_local and same_shape) or formula.basis(ours).like == formula.basis(theirs).like):
        if formula.basis(ours.model_copy(update={"engine": theirs.engine})).like == formula.basis(theirs).like:
            return finding("skipped", f"one was timed under {ours.engine.name}, and one under {theirs.engine.name}")
        return finding("unclear", "the two scores are of different kinds. Use the champion's mei section")
    if not (by_prompt if is_local else ours.quality_raw and theirs.quality_raw):
        return finding("skipped", "quality was not measured for both")
    timed = ours if same_shape else theirs
    if is_local:
        measured = _on_the_same_prompts(ours, timed, by_prompt, confidence)
    else:
        measured = Difference(champion=_mei(timed, theirs.quality_raw), challenger=_mei(ours, ours.quality_raw))
    noise = measured.champion * (_timing_noise(ours) + (0 if same_shape else _timing_noise(theirs)))
    at_best = measured.interval[1] if measured.interval else measured.challenger - measured.champion
    if at_best + noise < -1e-12:
        return finding("failed", f"lower beyond its noise, of which {noise:.4f} is timing", measured)
    return finding("passed", "not lower beyond its noise", measured)
