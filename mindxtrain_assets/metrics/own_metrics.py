"""The metrics that a recipe adds to the task's: the user's functions, and a judge model."""

from functools import partial
from pathlib import Path

from mindxtrain_assets.core.errors import InputError, StageError
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.metrics.exchanges import prompt_text
from mindxtrain_assets.metrics.judge import Judge
from mindxtrain_assets.metrics.metric import KEY, Answer, Metric, load_metrics
from mindxtrain_assets.recipe.measure import Eval, JudgeModel

JUDGE = "judge"
_TRIES = 2


def _grade(judge: Judge, settings: JudgeModel, answer: Answer) -> float:
    """An answer without a grade would drop out of one contender's mean and not of another's, so that is an error."""
    question = prompt_text(list(answer.messages))
    for _ in range(_TRIES):
        if settings.guideline:
            grade = judge.follows(settings.guideline, question, answer.text)
        else:
            grade = judge.correctness(question, "\nor\n".join(answer.references), answer.text)
        if grade is not None:
            return grade
    raise StageError(
        f"eval.judge: {judge.faults[-1]}. Set MINDXTRAIN_OPENAI_BASE_URL to its server, or choose another model."
    )


def _graded_once(judge: Judge, settings: JudgeModel, memo: Memo, answer: Answer) -> float:
    key = digest_json([list(answer.messages), list(answer.references), answer.text])
    if key not in (known := memo.get([key])):
        memo.put(known := {key: str(_grade(judge, settings, answer)).encode()})
    return float(known[key])


def check_judge(settings: JudgeModel) -> None:
    _grade(Judge(settings.model), settings, Answer("Paris", ["Paris"], [{"content": "Name the capital of France."}]))


def own_metrics(settings: Eval, cache: Path) -> list[Metric]:
    metrics = load_metrics(settings.metrics)
    if not settings.judge:
        return metrics
    if any(metric.name == JUDGE for metric in metrics):
        raise InputError(f"{KEY}: the name {JUDGE} is that of eval.judge. Rename your metric.")
    judge = Judge(settings.judge.model)
    memo = Memo(cache, "grades", [judge.url, settings.judge.model_dump()])
    return [*metrics, Metric(JUDGE, partial(_graded_once, judge, settings.judge, memo))]
