"""The `parent` stage."""

from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import BASE_MODEL, PARENT, TOMBSTONES

STAGE = Stage(
    output=PARENT,
    description="The champion that training continues from, with every row that it has learned; or the base model.",
    run=f"{__name__}.build:run",
    inputs=(TOMBSTONES, BASE_MODEL),
    settings=("incremental.start", "incremental.from_project", "meta.project", "train.method"),
    version=2,
    fetch=f"{__name__}.build:fetch",
    fetches_when_finished=False,
    group="inputs",
    kind="json",
)
