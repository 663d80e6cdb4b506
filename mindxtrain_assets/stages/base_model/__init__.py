"""The `base_model` stage."""

from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import BASE_MODEL

STAGE = Stage(
    output=BASE_MODEL,
    description="The model that training starts from, pinned to a commit and to the digest of each file.",
    run=f"{__name__}.build:run",
    settings=("model.name", "model.revision"),
    fetch=f"{__name__}.build:fetch",
    describe=f"{__name__}.build:describe",
    group="inputs",
    kind="huggingface",
)
