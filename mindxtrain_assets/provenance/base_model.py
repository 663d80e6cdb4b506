"""The two artifacts that describe a generation's starting point: its recipe and its base model."""

from pathlib import Path
from typing import Literal

from mindxtrain_assets.core.files import write_atomic, write_json
from mindxtrain_assets.core.hashing import digest_listing
from mindxtrain_assets.core.models import Frozen, read_model
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.recipe.applicability import idle_keys


class BaseModelPin(Frozen):
    schema_version: Literal["1"] = "1"
    name: str
    """A Hub id, or the whole path that a folder had."""
    revision: str | None
    """The Hub commit; None for a local folder."""
    model_type: str
    context_tokens: int | None
    files: dict[str, str]

    @property
    def digest(self) -> str:
        return digest_listing(self.files)


def read_pin(path: Path) -> BaseModelPin:
    return read_model(BaseModelPin, path, "base model record")


def write_recipe(job: Job) -> Outcome:
    write_atomic(job.output, job.recipe.snapshot())
    return Outcome(notes=idle_keys(job.recipe))


def write_base_model(job: Job) -> Outcome:
    pin = job.given["pin"]
    write_json(job.output, pin)
    notes = []
    if pin["revision"] is None and job.recipe.model.revision:
        notes.append("model.revision: no effect, the model is a local folder.")
    return Outcome({key: pin[key] for key in ("name", "revision", "model_type", "context_tokens")}, notes)
