"""The kinds of answer that rows teach, each with the metrics that suit it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from mindxtrain_assets.metrics import answers, calls
from mindxtrain_assets.metrics.metric import MeanOverClasses, Metric

MOST_LABELS, LABEL_WORDS = 1000, 5
# Answers are labels if at most this share of them occurs only once, which estimates how often the next one is new.
MOST_UNIQUE = 0.1
CLEAN_STOP = Metric("clean_stop", lambda answer: answer.stopped)
TEXT_SIMILARITY = "text_similarity"
FORM = ("valid_json", CLEAN_STOP.name)
"""The metrics that a model can earn without reading its prompt."""


@dataclass(frozen=True)
class Task:
    metrics: tuple[Metric, ...]
    main: str | None
    """The metric that says whether an answer is right. Free text has none."""
    over_classes: tuple[MeanOverClasses, ...] = ()


TASKS = {
    "json": Task(
        (Metric("valid_json", answers.valid_json), Metric("field_accuracy", answers.field_accuracy), CLEAN_STOP),
        main="field_accuracy",
    ),
    "text": Task((Metric(TEXT_SIMILARITY, answers.text_similarity), CLEAN_STOP), main=None),
    "labels": Task(
        (Metric("accuracy", answers.accuracy), CLEAN_STOP),
        main="accuracy",
        over_classes=(MeanOverClasses("macro_f1", answers.f1_marks),),
    ),
    "tools": Task(
        (
            Metric("right_tool", calls.right_tool),
            Metric("right_arguments", calls.right_arguments),
            Metric("needless_call", calls.needless_call, higher_is_better=False),
            Metric(TEXT_SIMILARITY, calls.reply_similarity),
            CLEAN_STOP,
        ),
        main="right_arguments",
        over_classes=(MeanOverClasses("macro_right_tool", calls.tool_marks),),
    ),
}
METRICS = {metric.name: metric for task in TASKS.values() for metric in task.metrics}
"""By name, for its direction."""
OVER_CLASSES = {figure.name for task in TASKS.values() for figure in task.over_classes}


def are_labels(texts: Iterable[str]) -> bool:
    """Whether plain answers are short, and come from a closed set."""
    counts = Counter(text.strip() for text in texts)
    are_short = all(len(text.split()) <= LABEL_WORDS for text in counts)
    unique = sum(count == 1 for count in counts.values())
    return are_short and 2 <= len(counts) <= MOST_LABELS and unique <= MOST_UNIQUE * counts.total()
