"""The `packed_shards` stage."""

from mindxtrain_assets.pipeline.stage import Check, Stage
from mindxtrain_assets.provenance.artifacts import BASE_MODEL, DREAM_CORPUS, PACKED_SHARDS
from mindxtrain_assets.stages.packed_shards.recount import rows_add_up

STAGE = Stage(
    output=PACKED_SHARDS,
    description="The training rows as tokenized prefix trees, so that a shared prompt is computed once.",
    run=f"{__name__}.build:run",
    inputs=(DREAM_CORPUS, BASE_MODEL),
    settings=(
        "data.seq_len",
        "data.shard",
        "data.max_set_aside",
        "model.trust_remote_code",
        "train.method.kind",
        "data.noise",
    ),
    version=5,
    uses_model=True,
    fetch=f"{__name__}.fetch:fetch",
    describe=f"{__name__}.fetch:describe",
    checks=(
        Check(
            "rows_add_up",
            "Counted again from the files: read = trained + held out + duplicate + already learned + set aside.",
            rows_add_up,
            blocking=True,
        ),
    ),
    group="training",
    kind="huggingface",
)
