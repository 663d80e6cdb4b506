"""The `mei_score` stage."""

from mindxtrain_assets.pipeline.stage import Placement, Stage
from mindxtrain_assets.provenance.artifacts import (
    AUTOTUNE_PLAN,
    BASE_MODEL,
    CHECKPOINT,
    EVAL_REPORT,
    MEI_SCORE,
    PACKED_SHARDS,
)

STAGE = Stage(
    output=MEI_SCORE,
    description="The mindX Efficiency Index, from quality and from speed and memory measured on this machine.",
    run=f"{__name__}.build:run",
    inputs=(EVAL_REPORT, CHECKPOINT, BASE_MODEL, PACKED_SHARDS, AUTOTUNE_PLAN),
    settings=("mei", "meta.seed", "eval.engine"),
    unkeyed_settings=("model.trust_remote_code",),
    version=3,
    uses_model=True,
    placement=Placement.ONE_GPU,
    preflight_model=f"{__name__}.listing:preflight",
    materialize=f"{__name__}.listing:materialize_and_list",
    describe=f"{__name__}.listing:describe",
    kind="pytorch",
)
