"""What evaluation takes from beyond the graph: task files, the user's code, and what the ancestors trained on."""

from pathlib import Path

from mindxtrain_assets.core.hashing import digest_files, digest_listing
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.user_code import code_digests
from mindxtrain_assets.metrics.harness import load_tasks
from mindxtrain_assets.metrics.metric import KEY
from mindxtrain_assets.metrics.own_metrics import check_judge, own_metrics
from mindxtrain_assets.metrics.rewards import reward_digests
from mindxtrain_assets.pipeline.context import Context, External
from mindxtrain_assets.pipeline.readiness import check_evaluates_here, check_rewards
from mindxtrain_assets.stages.eval_report.contamination import trained_tasks


class Withheld(Frozen):
    tasks: dict[str, str]
    """Each task that may not be scored, with the reason."""


def preflight(context: Context) -> None:
    check_rewards(recipe := context.recipe)
    own_metrics(recipe.eval, context.run.home / "cache")
    if not context.executor.uses_pods:
        check_evaluates_here(recipe)
        if recipe.eval.judge:
            check_judge(recipe.eval.judge)
    if recipe.eval.harness.tasks:
        load_tasks(recipe.eval.harness)


def fetch(context: Context) -> External[Withheld]:
    harness, digests = context.recipe.eval.harness, reward_digests(context.recipe.train.method)
    digests |= code_digests(context.recipe.eval.metrics, KEY)
    if harness.tasks and harness.include_path:
        files = digest_files(Path(harness.include_path))
        digests["the task files"] = digest_listing({n: d for n, d in files.items() if "__pycache__" not in n})
    return External(digests, lambda: Withheld(tasks=trained_tasks(context.run, harness)))
