"""What curation needs from beyond the graph: the eval tasks' questions and an embedding model."""

from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.metrics.overlap import task_questions
from mindxtrain_assets.pipeline.context import Context, External
from mindxtrain_assets.pipeline.display import Metadata, table
from mindxtrain_assets.pipeline.stage import Stored
from mindxtrain_assets.recipe.schema import Recipe

EMBEDDER = "the embedding model"


class Aids(Frozen):
    questions: dict[str, Any]
    notes: list[str]
    embedder: Path | None = None


def _questions(recipe: Recipe) -> dict[str, Any]:
    """A run that evaluates has already refused tasks that do not load. One that only trains may go on, since
    evaluation withholds the score of a task that the trained rows quote."""
    try:
        is_wanted = recipe.eval.harness.tasks and recipe.data.eval_overlap == "set_aside"
        return {"questions": task_questions(recipe.eval.harness) if is_wanted else {}, "notes": []}
    except InputError as error:
        return {"questions": {}, "notes": [f"Overlap with the eval tasks was not checked. {first_line(error)}"]}


def fetch(context: Context) -> External[Aids]:
    aids = _questions(recipe := context.recipe)
    digests = {"the eval tasks": digest_json(aids)}
    if semdedup := recipe.data.dedupe.semdedup:
        aids["embedder"], digests[EMBEDDER] = context.hub.embedder(semdedup.model)
    return External(digests, lambda: Aids(**aids))


def describe(stored: Stored) -> Metadata:
    causes = stored.summary["causes"]
    return {"excluded by cause": table(["cause", "rows"], causes.items())} if causes else {}
