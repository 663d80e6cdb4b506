"""The `manifest` stage. The catalog gives it every stage before it as an input."""

from mindxtrain_assets.pipeline.stage import Check, Stage
from mindxtrain_assets.provenance.artifacts import RECEIPT

VERIFIES = Check(
    "receipt_verifies",
    "Every file matches its digest, and every asset was made from the ones recorded.",
    blocking=True,
)
STAGE = Stage(
    output=RECEIPT,
    description="The signed BLAKE3 receipt of every asset upstream. Once it exists, the generation cannot change.",
    materialize=f"{__name__}.seal:seal",
    preflight=f"{__name__}.seal:preflight",
    checks=(VERIFIES,),
    kind="json",
)
