"""A line of `eval/samples.jsonl`: one question, with each contender's reply. Every hold-out figure is made of these."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NotRequired, TypedDict

from mindxtrain_assets.data.rows import GOLDEN
from mindxtrain_assets.metrics.answers import matching_fields, parse_object, true_and_given_label
from mindxtrain_assets.metrics.calls import right_arguments, right_tool, true_tool
from mindxtrain_assets.metrics.metric import Answer, Call, Mark, Metric, scores_of
from mindxtrain_assets.metrics.tasks import TASKS

Sample = dict[str, Any]
LOSS, CUSTOM = "answer_loss", "custom"
NO_LABEL = "(another answer)"


class Reply(TypedDict):
    """A baseline has no loss and no end token."""

    text: str
    calls: NotRequired[list[Call]]
    stopped: NotRequired[bool]
    loss: NotRequired[float]
    """Summed over the tokens of all the question's references."""
    tokens: NotRequired[int]
    row_id: NotRequired[str]
    """The row whose answer a baseline has taken, so that a purge finds it where fields were changed."""


def task_of(sample: Sample) -> str:
    """Releases before the tasks for labels and tools stored none."""
    return sample.get("task") or ("json" if any(map(parse_object, sample["references"])) else "text")


def set_of(sample: Sample) -> str:
    """What the names of its figures begin with."""
    return GOLDEN if sample["split"] == GOLDEN else "holdout"


def answer_of(sample: Sample, reply: Reply) -> Answer:
    calls = reply.get("calls", ()), sample.get("reference_calls", ())
    return Answer(reply["text"], sample["references"], sample["messages"], reply.get("stopped"), *calls)


def marks_of(sample: Sample, reply: Reply, own_metrics: Iterable[Metric] = ()) -> dict[str, list[Mark]]:
    """The reply's part in each figure, by the figure's whole name."""
    answer, name, prefix = answer_of(sample, reply), task_of(sample), set_of(sample)
    marks: dict[str, list[Mark]] = {}
    if "loss" in reply:
        marks[f"{prefix}_loss/{LOSS}"] = [("", reply["loss"], reply["tokens"])]
    for group, metrics in ((name, TASKS[name].metrics), (CUSTOM, own_metrics)):
        marks |= {f"{prefix}_{group}/{key}": [("", value, 1)] for key, value in scores_of(answer, metrics).items()}
    marks |= {f"{prefix}_{name}/{each.name}": own for each in TASKS[name].over_classes if (own := each.marks(answer))}
    return marks


def marks_by_figure(
    samples: Sequence[Sample], who: str, own_metrics: Sequence[Metric]
) -> dict[str, dict[int, list[Mark]]]:
    """A contender's marks: by figure, then by the sample's number. A class that no reference has is left out."""
    labels = {
        prefix: {text.strip() for s in samples if set_of(s) == prefix for text in s["references"]}
        for prefix in (GOLDEN, "holdout")
    }
    figures: dict[str, dict[int, list[Mark]]] = defaultdict(dict)
    for number, sample in enumerate(samples):
        for name, marks in marks_of(sample, sample[who], own_metrics).items() if who in sample else ():
            is_f1 = name.endswith("_labels/macro_f1")
            figures[name][number] = [mark for mark in marks if not is_f1 or mark[0] in labels[set_of(sample)]]
    return dict(figures)


def _means(marks: Iterable[tuple[str, float]]) -> dict[str, float]:
    by_name = defaultdict(list)
    for name, value in marks:
        by_name[name].append(value)
    return {name: sum(values) / len(values) for name, values in by_name.items()}


def by_field(samples: Sequence[Sample], who: str) -> dict[str, float]:
    own = (sample for sample in samples if who in sample and task_of(sample) == "json")
    return _means(item for sample in own for item in matching_fields(sample[who]["text"], sample["references"]).items())


def by_tool(samples: Sequence[Sample], who: str) -> dict[str, dict[str, float]]:
    """For each tool that references call: in how many turns, and how often the tool and its arguments were right."""
    given = (answer_of(sample, sample[who]) for sample in samples if who in sample and task_of(sample) == "tools")
    turns = [(tool, answer) for answer in given if (tool := true_tool(answer))]
    tools, arguments = (
        _means((tool, score(answer) or 0) for tool, answer in turns) for score in (right_tool, right_arguments)
    )
    counts = Counter(tool for tool, _ in turns).most_common()
    return {
        tool: {"turns": count, "right_tool": tools[tool], "right_arguments": arguments[tool]} for tool, count in counts
    }


def confusion(samples: Sequence[Sample], who: str) -> dict[str, dict[str, int]]:
    """For each true label, how often each label was given. Any answer that no reference has counts as NO_LABEL."""
    own = [sample for sample in samples if task_of(sample) == "labels"]
    labels = {text.strip() for sample in own for text in sample["references"]}
    matrix: dict[str, Counter[str]] = defaultdict(Counter)
    for true, given in (true_and_given_label(answer_of(sample, sample[who])) for sample in own):
        matrix[true][given if given in labels else NO_LABEL] += 1
    return {true: dict(matrix[true].most_common()) for true in sorted(matrix)}
