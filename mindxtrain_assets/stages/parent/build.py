"""Copies the ledger's champion into the generation, which keeps it whatever is decided later."""

from mindxtrain_assets.core.files import write_json
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.pipeline.context import Context, External
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.parentage import choose_parent
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.provenance.ancestry import FROM_THE_BASE, Parent


class Chosen(Frozen):
    parent: Parent
    notes: list[str]


def fetch(context: Context) -> External[Chosen]:
    parent, notes = choose_parent(Registry(context.run.home).read(), context.run, context.recipe)
    chosen = Chosen(parent=parent, notes=notes)
    return External({"the champion": digest_json(chosen.model_dump(mode="json"))}, lambda: chosen)


def run(job: Job[Chosen]) -> Outcome:
    parent = job.external.parent
    write_json(job.output, parent.model_dump(mode="json"))
    start = parent.origin.generation if parent.origin else FROM_THE_BASE
    return Outcome({"starts_from": start, "rows_inherited": len(parent.learned.row_ids)}, job.external.notes)
