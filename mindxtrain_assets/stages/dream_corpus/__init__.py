"""The `dream_corpus` stage."""

from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import CORPUS_TABLES, DREAM_CORPUS, DREAM_SNAPSHOT

STAGE = Stage(
    output=DREAM_CORPUS,
    description="The distinct rows, split by prompt into training and hold-out, and the fate of every row read.",
    run=f"{__name__}.build:run",
    inputs=(DREAM_SNAPSHOT, CORPUS_TABLES),
    settings=("data.max_set_aside",),
    version=3,
    describe=f"{__name__}.describe:describe",
    group="corpus",
    kind="json",
)
