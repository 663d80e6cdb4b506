"""Asset checks that are read off an artifact's record. dbt's tests are in corpus_assets.py."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dagster import AssetCheckResult, AssetCheckSeverity, AssetCheckSpec, AssetExecutionContext

from mindxtrain_assets.data.funnel import Funnel
from mindxtrain_assets.graph.partitions import generations
from mindxtrain_assets.provenance.record import Record


@dataclass(frozen=True)
class Check:
    asset: str
    name: str
    description: str
    blocking: bool
    judge: Callable[[dict[str, Any]], tuple[bool, str]]


def _rows_add_up(summary: dict[str, Any]) -> tuple[bool, str]:
    funnel = Funnel(**summary["funnel"])
    return funnel.is_balanced, str(funnel)


def _loss_fell(summary: dict[str, Any]) -> tuple[bool, str]:
    scores = summary["scores"]
    if own := [name for name in scores["new"] if name.startswith(("holdout_reward/", "holdout_preference/margin"))]:
        base, new = (sum(scores[who][name] for name in own) for who in ("base", "new"))
        return new > base, f"{', '.join(own)}: base {base:.4f}, new {new:.4f}"
    base, new = (summary["scores"][who].get("holdout_loss/answer_loss") for who in ("base", "new"))
    return (False, "not measured") if new is None else (new < base, f"base {base:.4f}, new {new:.4f}")


CHECKS = (
    Check(
        "packed_shards",
        "rows_add_up",
        "Read = trained + held out + duplicate + already learned + set aside.",
        True,
        _rows_add_up,
    ),
    Check(
        "eval_report",
        "holdout_loss_fell",
        "The new model's hold-out loss is below the base's; or its preference margin or reward is above.",
        False,
        _loss_fell,
    ),
)


def check_specs(asset: str) -> list[AssetCheckSpec]:
    return [
        AssetCheckSpec(c.name, asset=asset, description=c.description, blocking=c.blocking, partitions_def=generations)
        for c in CHECKS
        if c.asset == asset
    ]


def run_checks(context: AssetExecutionContext, record: Record) -> list[AssetCheckResult]:
    selected = {key.name for key in context.selected_asset_check_keys}
    results = []
    for check in CHECKS:
        if check.asset == record.cause.asset and check.name in selected:
            passed, detail = check.judge(record.summary)
            severity = AssetCheckSeverity.ERROR if check.blocking else AssetCheckSeverity.WARN
            results.append(
                AssetCheckResult(check_name=check.name, passed=passed, description=detail, severity=severity)
            )
    return results
