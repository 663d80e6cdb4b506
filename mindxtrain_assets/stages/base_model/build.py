"""Pins the base model, once it is known that no later stage of this run will refuse it."""

from mindxtrain_assets.core.files import write_json
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.user_code import resolve
from mindxtrain_assets.pipeline.context import Context, External
from mindxtrain_assets.pipeline.display import Metadata, table
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.stage import Stored
from mindxtrain_assets.provenance.artifacts import BASE_MODEL
from mindxtrain_assets.provenance.base_model import BaseModelPin, read_pin


def fetch(context: Context) -> External[BaseModelPin]:
    earlier, path = context.run.record(BASE_MODEL.name), BASE_MODEL.under(context.run.path)
    is_same = earlier and earlier.cache_key.settings == context.stage.settings_in(context.recipe) and path.exists()
    pin = context.hub.pin(context.recipe.model, read_pin(path) if is_same else None)
    for stage in context.upcoming:
        if stage.preflight_model:
            resolve(stage.preflight_model)(context, pin)
    return External({"the base model's files": digest_json(pin.model_dump(mode="json"))}, lambda: pin)


def run(job: Job[BaseModelPin]) -> Outcome:
    pin = job.external
    write_json(job.output, pin.model_dump(mode="json"))
    is_idle = pin.revision is None and job.recipe.model.revision
    notes = ["model.revision: no effect, the model is a local folder."] if is_idle else []
    return Outcome(pin.model_dump(include={"name", "revision", "model_type", "context_tokens"}), notes)


def describe(stored: Stored) -> Metadata:
    return {"model files": table(["file", "BLAKE3"], read_pin(stored.path).files.items())}
