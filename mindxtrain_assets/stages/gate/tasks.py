"""The hold-out tasks' metrics of both models, prompt by prompt."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from mindxtrain_assets.metrics.answers import METRICS
from mindxtrain_assets.metrics.metric import Answer, scores_of
from mindxtrain_assets.metrics.replies import Reply
from mindxtrain_assets.stages.gate.bootstrap import Pair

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
