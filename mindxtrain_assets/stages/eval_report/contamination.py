"""The lm-eval tasks that a generation may not be scored on, because its weights saw their questions."""

from collections import Counter

from mindxtrain_assets.data.rows import read_side
from mindxtrain_assets.metrics.overlap import Questions, task_questions
from mindxtrain_assets.pipeline.parentage import ancestors
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.recipe.measure import Harness

_FIX = "Take it out of eval.harness.tasks, or train again with incremental.start=relearn"


def trained_tasks(run: RunFolder, settings: Harness) -> dict[str, str]:
    """The tasks that trained rows quote, with reasons. Curation cannot vouch for ancestors, or for new tasks."""
    if not settings.tasks:
        return {}
    tasks = {name: Questions(task_questions(settings.model_copy(update={"tasks": (name,)}))) for name in settings.tasks}
    unread, quotes = run.learned().row_ids, Counter[str]()
    for trainer in [run, *ancestors(run)]:
        for row in read_side(trainer.checked("dream_corpus", "corpus/train.jsonl").parent, "train"):
            if row["row_id"] in unread:
                unread.remove(row["row_id"])
                quotes.update(name for name, questions in tasks.items() if questions.task_quoted_by(row))
    if unread:
        return dict.fromkeys(tasks, f"{len(unread)} trained rows are no longer stored, and may quote it. {_FIX}")
    return {name: f"{count} trained rows quote its questions. {_FIX}" for name, count in quotes.items()}
