"""The `eval_report` stage."""

from mindxtrain_assets.metrics.report import about_baselines, losses_to_baselines
from mindxtrain_assets.pipeline.stage import Check, CheckResult, Placement, Stage, Stored
from mindxtrain_assets.provenance.artifacts import (
    AUTOTUNE_PLAN,
    BASE_MODEL,
    CHECKPOINT,
    DREAM_CORPUS,
    DREAM_SNAPSHOT,
    EVAL_REPORT,
    PACKED_SHARDS,
    QUANTIZED_MODEL,
)


def _loss_fell(stored: Stored) -> CheckResult:
    scores = stored.summary["scores"]
    if own := [name for name in scores["new"] if name.startswith(("holdout_reward/", "holdout_preference/margin"))]:
        base, new = (sum(scores[who][name] for name in own) for who in ("base", "new"))
        return new > base, f"{', '.join(own)}: base {base:.4f}, new {new:.4f}"
    base, new = (scores[who].get("holdout_loss/answer_loss") for who in ("base", "new"))
    return (False, "not measured") if new is None else (new < base, f"base {base:.4f}, new {new:.4f}")


def _no_baseline_wins(stored: Stored) -> CheckResult | None:
    said = about_baselines(stored.summary)
    return (not losses_to_baselines(stored.summary), " ".join(said)) if said else None


STAGE = Stage(
    output=EVAL_REPORT,
    description="Base model, new model and simple baselines on held-out prompts, and the recipe's lm-eval tasks.",
    run=f"{__name__}.build:run",
    inputs=(CHECKPOINT, QUANTIZED_MODEL, BASE_MODEL, DREAM_SNAPSHOT, DREAM_CORPUS, PACKED_SHARDS, AUTOTUNE_PLAN),
    settings=(
        "eval.engine", "eval.harness", "eval.holdout", "eval.metrics", "data.seq_len", "meta.seed", "train.method",
        "eval.task", "eval.judge",
    ),
    unkeyed_settings=("model.trust_remote_code",),
    version=6,
    uses_model=True,
    placement=Placement.ONE_GPU,
    fetch=f"{__name__}.fetch:fetch",
    preflight=f"{__name__}.fetch:preflight",
    describe=f"{__name__}.describe:describe",
    checks=(
        Check(
            "holdout_loss_fell",
            "The new model's hold-out loss is below the base's; or its preference margin or reward is above.",
            _loss_fell,
        ),
        Check(
            "no_baseline_wins",
            "No lookup, commonest answer or linear classifier scores better than the new model.",
            _no_baseline_wins,
        ),
    ),
    kind="pytorch",
)  # fmt: skip
