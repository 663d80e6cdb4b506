"""The `dream_snapshot` stage."""

from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import DREAM_SNAPSHOT, PARENT, TOMBSTONES

STAGE = Stage(
    output=DREAM_SNAPSHOT,
    description="The source files as they were, stored once by content, every row with its file and line, and any "
    "rows that are carried over from earlier generations.",
    run=f"{__name__}.build:run",
    inputs=(TOMBSTONES, PARENT),
    settings=("data.source", "data.include_evolutions", "data.fields", "data.transforms", "eval.golden"),
    version=6,
    describe=f"{__name__}.fetch:describe",
    fetch=f"{__name__}.fetch:fetch",
    preflight=f"{__name__}.fetch:preflight",
    group="inputs",
    kind="json",
)
