"""The `gate` stage. It reads the generation through its manifest, which it verifies first."""

from mindxtrain_assets.pipeline.stage import Check, Placement, Stage
from mindxtrain_assets.provenance.artifacts import RECEIPT, VERDICT
from mindxtrain_assets.stages.gate.verdict import CHECKS, NO_FORGOTTEN_ROW, VERSION

STAGE = Stage(
    output=VERDICT,
    description="Better, worse or inconclusive against the champion, on prompts that neither has trained on.",
    run=f"{__name__}.compare:run",
    inputs=(RECEIPT,),
    settings=(
        "gate", "eval.regression", "mei", "model.name", "train.method", "data.holdout", "data.eval_split",
        "data.eval_overlap", "eval.metrics", "eval.judge",
    ),
    version=VERSION,
    uses_model=True,
    placement=Placement.ONE_GPU,
    preflight=f"{__name__}.judge:preflight",
    materialize=f"{__name__}.judge:judge",
    checks=(
        Check("verdict_is_better", "Every comparison with the champion passed."),
        Check(NO_FORGOTTEN_ROW, "Neither it nor an ancestor trained on a row that has a tombstone."),
        Check("review_approves", "The reviews have no objection. It is skipped where the recipe asks for none."),
        *(Check(name, description) for name, description in CHECKS.items()),
    ),
    group="release",
    kind="pytorch",
)  # fmt: skip
