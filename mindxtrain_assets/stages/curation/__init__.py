"""The `curation` stage."""

from mindxtrain_assets.pipeline.stage import Placement, Stage
from mindxtrain_assets.provenance.artifacts import CURATION, DREAM_SNAPSHOT, TOMBSTONES

STAGE = Stage(
    output=CURATION,
    description="The rows that are left out: those that hold a secret, quote an eval task or nearly repeat another.",
    run=f"{__name__}.build:run",
    inputs=(DREAM_SNAPSHOT, TOMBSTONES),
    settings=("data.dedupe", "data.filter", "data.secrets", "data.eval_overlap", "train.method.kind"),
    unkeyed_settings=("hardware.gpus", "hardware.gpu_index", "train.backend"),
    placement=Placement.ONE_GPU,
    is_idle=lambda recipe: not recipe.data.dedupe.semdedup,
    # The eval tasks are fetched and no setting, so that `eval` with other tasks does not make a checkpoint stale.
    fetch=f"{__name__}.fetch:fetch",
    fetches_when_finished=False,
    describe=f"{__name__}.fetch:describe",
    group="corpus",
    kind="json",
)
