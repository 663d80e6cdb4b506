"""The hold-out as offline lm-eval tasks: `holdout_loss`, `holdout_json` and `holdout_text`.

lm-eval asks for losses and answers in separate passes, which would compute every prompt twice. The engine
does both in one pass, and `Replies` hands the results to lm-eval.
"""

from collections.abc import Callable
from typing import Any

from datasets import Dataset, DatasetDict
from lm_eval.api.model import LM
from lm_eval.api.task import ConfigurableTask
from lm_eval.evaluator import evaluate

from mindxtrain_assets.metrics.answers import parse_object, score_answer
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


def _task(name: str, numbers: list[int], metrics: list[str], score: Callable[..., dict[str, Any]]) -> Any:
    is_loss = metrics == ["answer_loss"]

    class HoldoutTask(ConfigurableTask):
        def download(self, *args: Any, **kwargs: Any) -> None:
            self.dataset = DatasetDict(test=Dataset.from_dict({"number": numbers}))

    config = {
        "task": name,
        "test_split": "test",
        "output_type": "loglikelihood" if is_loss else "generate_until",
        "doc_to_text": lambda doc: f"question {doc['number']}",
        "doc_to_target": lambda doc: "references",
        "process_results": score,
        "metric_list": [
            {
                "metric": metric,
                "aggregation": _per_token if is_loss else "mean",
                "higher_is_better": not is_loss,
            }
            for metric in metrics
        ],
        "metadata": {"version": 1},
    }
    return HoldoutTask(config=config | ({} if is_loss else {"generation_kwargs": {"until": []}}))


def run_holdout_tasks(questions: list[Question], replies: list[Reply]) -> dict[str, Any]:
    def score_loss(doc: dict[str, int], results: list[tuple[float, bool]]) -> dict[str, Any]:
        return {"answer_loss": (-results[0][0], replies[doc["number"]]["tokens"])}

    def score_text(doc: dict[str, int], results: list[str]) -> dict[str, Any]:
        reply = replies[doc["number"]]
        stop = {"clean_stop": float(reply["stopped"])} if "stopped" in reply else {}
        return score_answer(results[0], questions[doc["number"]].references) | stop

    from_model = "loss" in replies[0]
    stop = ["clean_stop"] if from_model else []
    is_json = [any(map(parse_object, question.references)) for question in questions]
    everything = list(range(len(questions)))
    plans = {
        "holdout_loss": (everything if from_model else [], ["answer_loss"], score_loss),
        "holdout_json": (
            [n for n in everything if is_json[n]],
            ["valid_json", "field_accuracy", *stop],
            score_text,
        ),
        "holdout_text": ([n for n in everything if not is_json[n]], ["text_similarity", *stop], score_text),
    }
    tasks = {name: _task(name, *plan) for name, plan in plans.items() if plan[0]}  # type: ignore[arg-type]
    results = evaluate(Replies(replies), {"tasks": tasks, "groups": {}}, log_samples=False, bootstrap_iters=1)
    # The configs hold nothing but the source of the functions above.
    return {key: value for key, value in results.items() if key != "configs"}
