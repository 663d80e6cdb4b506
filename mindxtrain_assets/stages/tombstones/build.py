"""Copies the ledger's tombstones into the generation, so that it is complete in itself."""

from mindxtrain_assets.core.files import write_json
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.pipeline.context import Context, External
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.provenance.ancestry import Tombstones


def fetch(context: Context) -> External[Tombstones]:
    tombstones = Registry(context.run.home).read().as_artifact()
    digest = digest_json({"tombstones": tombstones.model_dump(mode="json")})
    return External({"the tombstones": digest}, lambda: tombstones)


def run(job: Job[Tombstones]) -> Outcome:
    write_json(job.output, job.external.model_dump(mode="json"))
    return Outcome({"tombstones": len(job.external.row_ids), "purged": len(job.external.purged)})
