"""The `checkpoint` stage."""

from mindxtrain_assets.pipeline.stage import Placement, Stage
from mindxtrain_assets.provenance.artifacts import AUTOTUNE_PLAN, BASE_MODEL, CHECKPOINT, PACKED_SHARDS, PARENT

STAGE = Stage(
    output=CHECKPOINT,
    description="A PEFT adapter or a whole model, trained by TRL on the packed shards.",
    run=f"{__name__}.build:run",
    inputs=(PACKED_SHARDS, AUTOTUNE_PLAN, BASE_MODEL, PARENT),
    settings=(
        "meta.seed", "train.method", "train.optimizer", "train.schedule", "train.batch", "train.env",
        "train.logging_steps", "train.import_checkpoint", "incremental.lr_scale", "train.kl_to_base",
    ),
    unkeyed_settings=(
        "model.trust_remote_code", "data.seq_len", "train.backend", "train.cpu_throttle", "train.save_seconds",
        "train.report_to",
    ),
    version=3,
    uses_model=True,
    placement=Placement.ALL_GPUS,
    is_idle=lambda recipe: recipe.train.import_checkpoint,
    fetch=f"{__name__}.fetch:fetch",
    preflight=f"{__name__}.fetch:preflight",
    preflight_model=f"{__name__}.fetch:preflight_model",
    reuse=f"{__name__}.reuse:train_once",
    describe=f"{__name__}.fetch:describe",
    group="training",
    kind="pytorch",
)  # fmt: skip
