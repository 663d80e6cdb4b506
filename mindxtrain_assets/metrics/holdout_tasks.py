"""The hold-out as offline lm-eval tasks: `holdout_loss`, `holdout_json`, `golden_labels` and so on.

lm-eval asks for losses and answers in separate passes, which would compute every prompt twice. The engine
does both in one pass, and `Replies` hands the results to lm-eval.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

from datasets import Dataset, DatasetDict
from lm_eval.api.model import LM
from lm_eval.api.task import ConfigurableTask
from lm_eval.evaluator import evaluate

from mindxtrain_assets.metrics.intervals import pooled
from mindxtrain_assets.metrics.metric import Mark
from mindxtrain_assets.metrics.samples import LOSS, Reply
from mindxtrain_assets.metrics.tasks import OVER_CLASSES

Marks = Mapping[int, list[Mark]]
"""One figure's, by the number of the question."""


class Replies(LM):
    def __init__(self, replies: list[Reply]) -> None:
        super().__init__()
        self.replies = replies

    def loglikelihood(self, requests: list[Any]) -> list[tuple[float, bool]]:
        return [(-self.replies[request.doc["number"]]["loss"], False) for request in requests]

    def generate_until(self, requests: list[Any]) -> list[str]:
        return [self.replies[request.doc["number"]]["text"] for request in requests]

    def loglikelihood_rolling(self, requests: list[Any]) -> list[float]:
        raise NotImplementedError("no hold-out task scores text without a prompt")


def _pooled(items: list[list[Mark]]) -> float:
    return pooled(chain.from_iterable(items))


def _task(name: str, figures: Mapping[str, Marks], is_higher_better: Callable[[str], bool]) -> Any:
    numbers, is_loss = sorted({number for marks in figures.values() for number in marks}), name.endswith("_loss")
    means = set(figures) if name.endswith("_custom") else figures.keys() - {LOSS, *OVER_CLASSES}

    class HoldoutTask(ConfigurableTask):
        def download(self, *args: Any, **kwargs: Any) -> None:
            self.dataset = DatasetDict(test=Dataset.from_dict({"number": numbers}))

    def results_of(doc: dict[str, int], _: Any) -> dict[str, Any]:
        own = {key: marks[doc["number"]] for key, marks in figures.items() if doc["number"] in marks}
        return {key: marks[0][1] if key in means else marks for key, marks in own.items()}

    metrics = [
        {
            "metric": key,
            "aggregation": "mean" if key in means else _pooled,
            "higher_is_better": is_higher_better(f"{name}/{key}"),
        }
        for key in figures
    ]
    config = {
        "task": name,
        "test_split": "test",
        "output_type": "loglikelihood" if is_loss else "generate_until",
        "doc_to_text": lambda doc: f"question {doc['number']}",
        "doc_to_target": lambda doc: "references",
        "process_results": results_of,
        "metric_list": metrics,
        "metadata": {"version": 1},
    }
    return HoldoutTask(config=config | ({} if is_loss else {"generation_kwargs": {"until": []}}))


def run_holdout_tasks(
    replies: list[Reply], figures: Mapping[str, Marks], is_higher_better: Callable[[str], bool]
) -> dict[str, Any]:
    """lm-eval's results for one model, from the marks of its replies."""
    by_task: dict[str, dict[str, Marks]] = defaultdict(dict)
    for name, marks in figures.items():
        task, _, key = name.partition("/")
        by_task[task][key] = marks
    tasks = {name: _task(name, own, is_higher_better) for name, own in by_task.items()}
    results = evaluate(Replies(replies), {"tasks": tasks, "groups": {}}, log_samples=False, bootstrap_iters=1)
    # The configs hold nothing but the source of the functions above.
    return {key: value for key, value in results.items() if key != "configs"}
