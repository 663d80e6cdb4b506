"""The `quantized_model` stage."""

from mindxtrain_assets.pipeline.stage import Placement, Stage
from mindxtrain_assets.provenance.artifacts import AUTOTUNE_PLAN, BASE_MODEL, CHECKPOINT, DREAM_CORPUS, QUANTIZED_MODEL

STAGE = Stage(
    output=QUANTIZED_MODEL,
    description="The merged model in FP8 or MXFP4 from AMD Quark, with its loss after reloading.",
    run=f"{__name__}.build:run",
    inputs=(CHECKPOINT, BASE_MODEL, DREAM_CORPUS, AUTOTUNE_PLAN),
    settings=("quantize", "data.seq_len"),
    unkeyed_settings=("model.trust_remote_code",),
    version=4,
    uses_model=True,
    placement=Placement.ONE_GPU,
    is_idle=lambda recipe: not recipe.quantize.active,
    preflight_model=f"{__name__}.schemes:preflight",
    kind="pytorch",
)
