"""Writes the recipe down, once it is known that no later stage of this run will refuse it."""

from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.text import some
from mindxtrain_assets.core.user_code import resolve
from mindxtrain_assets.pipeline.context import Context, External, Materialized
from mindxtrain_assets.pipeline.display import Metadata, Page, code
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.materialize import materialize
from mindxtrain_assets.pipeline.stage import Stored
from mindxtrain_assets.recipe.applicability import idle_keys, refuse_unsupported
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.recipe.schema import differing_keys


class RecipeText(Frozen):
    snapshot: str
    notes: list[str]


def materialize_checked(context: Context) -> Materialized:
    run, recipe = context.run, context.recipe
    if run.is_sealed and run.record("recipe") is None:
        raise run.refusal("format from the run of mindxtrain 1.x that has this name")
    if run.is_sealed and (keys := differing_keys(recipe.flat(), run.recipe().flat())):
        raise run.refusal(some(keys))
    refuse_unsupported(recipe)
    context.executor.preflight(list(context.upcoming), recipe, run, context.log)
    for stage in context.upcoming:
        if stage.preflight:
            resolve(stage.preflight)(context)
    return materialize(context)


def fetch(context: Context) -> External[RecipeText]:
    text = RecipeText(snapshot=context.recipe.snapshot(), notes=idle_keys(context.recipe))
    return External({"the recipe": digest_bytes(text.snapshot.encode())}, lambda: text)


def run(job: Job[RecipeText]) -> Outcome:
    write_atomic(job.output, job.external.snapshot)
    return Outcome(notes=job.external.notes)


def describe(stored: Stored) -> Metadata:
    data = load_recipe(stored.path).data.described
    return {"data": data, "overview": Page("overview"), "resolved recipe": code(stored.path.read_text(), most=20_000)}
