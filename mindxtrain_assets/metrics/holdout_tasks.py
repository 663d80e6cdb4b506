"""The hold-out as offline lm-eval tasks: `holdout_loss`, `holdout_json`, `holdout_text` and `holdout_custom`.

lm-eval asks for losses and answers in separate passes, which would compute every prompt twice. The engine
does both in one pass, and `Replies` hands the results to lm-eval.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from datasets import Dataset, DatasetDict
from lm_eval.api.model import LM
from lm_eval.api.task import ConfigurableTask
from lm_eval.evaluator import evaluate

from mindxtrain_assets.metrics.answers import METRICS, parse_object
from mindxtrain_assets.metrics.metric import Answer, Metric, scores_of
from mindxtrain_assets.metrics.questions import Question
from mindxtrain_assets.metrics.replies import Reply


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


def _per_token(items: list[tuple[float, int]]) -> float:
    return sum(loss for loss, _ in items) / sum(tokens for _, tokens in items)


def _task(name: str, marks: dict[int, dict[str, Any]], metrics: Iterable[Metric] = ()) -> Any:
    """`marks` are the figures of each question that the task has, by its number. Without metrics, they are losses."""

    class HoldoutTask(ConfigurableTask):
        def download(self, *args: Any, **kwargs: Any) -> None:
            self.dataset = DatasetDict(test=Dataset.from_dict({"number": list(marks)}))

    means = [
        {"metric": metric.name, "aggregation": "mean", "higher_is_better": metric.higher_is_better}
        for metric in metrics
        if any(metric.name in each for each in marks.values())
    ]
    config = {
        "task": name,
        "test_split": "test",
        "output_type": "generate_until" if means else "loglikelihood",
        "doc_to_text": lambda doc: f"question {doc['number']}",
        "doc_to_target": lambda doc: "references",
        "process_results": lambda doc, _: marks[doc["number"]],
        "metric_list": means or [{"metric": "answer_loss", "aggregation": _per_token, "higher_is_better": False}],
        "metadata": {"version": 1},
    }
    return HoldoutTask(config=config | ({"generation_kwargs": {"until": []}} if means else {}))


def run_holdout_tasks(questions: list[Question], replies: list[Reply], users: Sequence[Metric] = ()) -> dict[str, Any]:
    metrics = {"holdout_loss": (), "holdout_json": METRICS, "holdout_text": METRICS, "holdout_custom": users}
    marks: dict[str, dict[int, dict[str, Any]]] = {name: {} for name in metrics}
    for number, (question, reply) in enumerate(zip(questions, replies, strict=True)):
        if "loss" in reply:
            marks["holdout_loss"][number] = {"answer_loss": (reply["loss"], reply["tokens"])}
        answer = Answer(reply["text"], question.references, question.messages, reply.get("stopped"))
        for name in ("holdout_json" if any(map(parse_object, answer.references)) else "holdout_text", "holdout_custom"):
            if scores := scores_of(answer, metrics[name]):
                marks[name][number] = scores
    tasks = {name: _task(name, marks[name], metrics[name]) for name in metrics if marks[name]}
    results = evaluate(Replies(replies), {"tasks": tasks, "groups": {}}, log_samples=False, bootstrap_iters=1)
    # The configs hold nothing but the source of the functions above.
    return {key: value for key, value in results.items() if key != "configs"}
