"""The hold-out tasks' metrics of both models, prompt by prompt, and the floors that a recipe sets for them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import suggest
from mindxtrain_assets.metrics.metric import Metric, scores_of
from mindxtrain_assets.metrics.samples import LOSS, Reply, Sample, answer_of, task_of
from mindxtrain_assets.metrics.tasks import METRICS, OVER_CLASSES, TASKS
from mindxtrain_assets.recipe.retraining import Gate
from mindxtrain_assets.stages.gate.bootstrap import Pair
from mindxtrain_assets.stages.gate.verdict import Finding, Result

ByPrompt = dict[str, dict[str, Pair]]
"""Metric, then prompt id."""


def score_replies(samples: list[Sample], rival: Mapping[str, Reply], metrics: Sequence[Metric] = ()) -> ByPrompt:
    """The challenger's stored answers against the rival's to the same questions, by `metrics` or else the task's."""
    by_prompt: ByPrompt = defaultdict(dict)
    for sample in (each for each in samples if each["id"] in rival):
        theirs, ours = (
            scores_of(answer_of(sample, reply), metrics or TASKS[task_of(sample)].metrics)
            for reply in (rival[sample["id"]], sample["new"])
        )
        for name in (each for each in ours if each in theirs):
            before = by_prompt[name].get(sample["prompt_id"], (0.0, 0.0, 0.0))
            by_prompt[name][sample["prompt_id"]] = (before[0] + theirs[name], before[1] + ours[name], before[2] + 1)
    return dict(by_prompt)


def main_metric(
    samples: list[Sample], settings: Gate, own_metrics: Sequence[Metric]
) -> tuple[list[Sample], Metric] | None:
    """The metric of the main test, with the samples that it is for. Unless named, it is the commonest task's."""
    if own := next((metric for metric in own_metrics if metric.name == settings.metric), None):
        return samples, own
    for name, _ in Counter(map(task_of, samples)).most_common(None if settings.metric else 1):
        for metric in TASKS[name].metrics:
            if metric.name == (settings.metric or TASKS[name].main):
                return [sample for sample in samples if task_of(sample) == name], metric
    return None


def check_names(settings: Gate, own_metrics: Sequence[Metric]) -> None:
    """A whole name such as mmlu/acc is known only once it is measured."""
    by_answer = [LOSS, *METRICS, *(metric.name for metric in own_metrics)]
    named = [("gate.floors", name, [*by_answer, *OVER_CLASSES]) for name in settings.floors if "/" not in name]
    for key, name, known in named + ([("gate.metric", settings.metric, by_answer)] if settings.metric else []):
        if name not in known:
            raise InputError(f"{key}: {name} cannot be used.{suggest(name, known)} Choose from {', '.join(known)}.")


def floor_findings(
    floors: Mapping[str, float], scores: Mapping[str, float], is_higher_better: Callable[[str], bool]
) -> Iterator[Finding]:
    """A metric's short name stands for each figure that has it, on the hold-out and on the golden rows."""
    for name, bound in floors.items():
        figures = [figure for figure in scores if name in (figure, figure.partition("/")[2])]
        if not figures:
            reason = "not measured: the evaluation has no such figure. Mend gate.floors"
            yield Finding(check="floors_are_met", what=name, result="unclear", reason=reason)
        for figure in figures:
            score, is_floor = scores[figure], is_higher_better(figure)
            result: Result = "passed" if (score >= bound if is_floor else score <= bound) else "failed"
            reason = f"{score:.4f}, and gate.floors asks for at {'least' if is_floor else 'most'} {bound:g}"
            yield Finding(check="floors_are_met", what=figure, result=result, reason=reason)
