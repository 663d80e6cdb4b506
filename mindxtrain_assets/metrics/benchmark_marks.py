"""A benchmark's score as the marks of its questions, so that two models can be compared question by question."""

import math
from collections.abc import Iterator, Mapping
from numbers import Real
from statistics import fmean
from typing import Any, TypedDict

Groups = Mapping[str, list[str]]
"""lm-eval's `group_subtasks`."""


class Marks(TypedDict):
    tasks: dict[str, dict[str, float]]
    """For each task of the benchmark, each question's mark."""
    tasks_count_equally: bool
    """Otherwise questions do."""


def _below(name: str, groups: Groups) -> Iterator[str]:
    for part in groups.get(name) or ():
        yield part
        yield from _below(part, groups)


def whole_scores(scores: Mapping[str, float], groups: Groups) -> dict[str, float]:
    """Leaves out the parts of a group that has a score of its own, such as the 57 subjects of MMLU."""
    parts = {part for name in scores for part in _below(name.rpartition("/")[0], groups)}
    return {name: score for name, score in scores.items() if name.rpartition("/")[0] not in parts}


def _marks_of(samples: list[dict[str, Any]], metric: str) -> dict[str, Any]:
    metric, _, answer_filter = metric.partition(",")
    own = (each for each in samples if each["filter"] == (answer_filter or "none") and metric in each["metrics"])
    return {f"{each['doc_id']}:{each['doc_hash'][:8]}": each[metric] for each in own}


def marks_by_question(scores: Mapping[str, float], groups: Groups, samples: Mapping[str, Any]) -> dict[str, Marks]:
    """For each whole score that is a mean of its marks. A perplexity or a BLEU is none."""
    found = {}
    for name, score in whole_scores(scores, groups).items():
        benchmark, _, metric = name.rpartition("/")
        names = (benchmark, *_below(benchmark, groups))
        tasks = {task: marks for task in names if (marks := _marks_of(samples.get(task, []), metric))}
        every = [mark for marks in tasks.values() for mark in marks.values()]
        if not every or not all(isinstance(mark, Real) and math.isfinite(mark) for mark in every):
            continue
        tasks = {task: {question: float(mark) for question, mark in marks.items()} for task, marks in tasks.items()}
        for equally, mean in ((True, fmean(fmean(marks.values()) for marks in tasks.values())), (False, fmean(every))):
            if math.isclose(mean, score, abs_tol=1e-9):
                found[name] = Marks(tasks=tasks, tasks_count_equally=equally)
    return found
