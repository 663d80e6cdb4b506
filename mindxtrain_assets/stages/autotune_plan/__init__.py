"""The `autotune_plan` stage."""

from mindxtrain_assets.pipeline.stage import Placement, Stage
from mindxtrain_assets.provenance.artifacts import AUTOTUNE_PLAN, BASE_MODEL, PACKED_SHARDS

STAGE = Stage(
    output=AUTOTUNE_PLAN,
    description="The dtype, attention path, pack size and threads that a probe found fastest on this machine.",
    run=f"{__name__}.build:run",
    inputs=(PACKED_SHARDS, BASE_MODEL),
    settings=(
        "autotune.enabled", "autotune.budget_seconds", "autotune.max_activation_gb", "autotune.use_plan",
        "hardware.gpus", "hardware.gpu_index", "model.attn_implementation", "model.torch_dtype", "data.packing",
        "train.backend", "train.precision", "train.method", "train.batch",
        "train.gradient_checkpointing", "train.cpu_throttle.percent", "train.fsdp",
    ),
    unkeyed_settings=("model.trust_remote_code",),
    version=2,
    uses_model=True,
    placement=Placement.ONE_GPU,
    fetch=f"{__name__}.fetch:fetch",
    describe=f"{__name__}.fetch:describe",
    group="training",
    kind="pytorch",
)  # fmt: skip
