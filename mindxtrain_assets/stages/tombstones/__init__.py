"""The `tombstones` stage."""

from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import TOMBSTONES

STAGE = Stage(
    output=TOMBSTONES,
    description="The rows that were forgotten before this generation began. It does not train on them.",
    run=f"{__name__}.build:run",
    fetch=f"{__name__}.build:fetch",
    fetches_when_finished=False,
    group="inputs",
    kind="json",
)
