"""Task metrics of both models: the hold-out tasks prompt by prompt, and lm-eval's as whole scores."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from mindxtrain_assets.metrics.answers import METRICS
from mindxtrain_assets.metrics.metric import Answer, scores_of
from mindxtrain_assets.metrics.replies import Reply
from mindxtrain_assets.stages.gate import rules
from mindxtrain_assets.stages.gate.bootstrap import Pair
from mindxtrain_assets.stages.gate.verdict import Difference, Finding

ByPrompt = dict[str, dict[str, Pair]]
"""Metric, then prompt id."""


def _scores(reply: Reply, sample: dict[str, Any]) -> dict[str, float]:
    return scores_of(Answer(reply["text"], sample["references"], sample["messages"], reply["stopped"]), METRICS)


def score_replies(samples: list[dict[str, Any]], rival: Mapping[str, Reply]) -> ByPrompt:
    """The challenger's stored answers against the rival's to the same questions."""
    by_prompt: ByPrompt = defaultdict(dict)
    for sample in samples:
        if sample["id"] in rival:
            theirs = _scores(rival[sample["id"]], sample)
            for metric, ours in _scores(sample["new"], sample).items():
                before = by_prompt[metric].get(sample["prompt_id"], (0.0, 0.0, 0.0))
                by_prompt[metric][sample["prompt_id"]] = (before[0] + theirs[metric], before[1] + ours, before[2] + 1)
    return dict(by_prompt)


def harness_findings(
    ours: Mapping[str, float], theirs: Mapping[str, float], directions: Mapping[str, Any], limit_pct: float, label: str
) -> Iterator[Finding]:
    for name in (name for name in {**theirs, **ours} if not name.startswith("holdout_")):
        task, _, metric = name.rpartition("/")
        if name not in ours or name not in theirs:
            reason = "only one of the two was evaluated on it"
            yield Finding(check="tasks_are_kept", what=f"{name}{label}", result="skipped", reason=reason)
            continue
        higher_is_better = directions.get(task, {}).get(metric.partition(",")[0]) is not False
        measured = Difference(champion=theirs[name], challenger=ours[name])
        yield rules.kept("tasks_are_kept", f"{name}{label}", measured, limit_pct, higher_is_better)
