"""The `corpus_tables` stage."""

from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import CORPUS_TABLES, CURATION, DREAM_SNAPSHOT, PARENT, TOMBSTONES

STAGE = Stage(
    output=CORPUS_TABLES,
    description="The dbt models as Parquet files: each row's split and fate, by id and without its text.",
    run=f"{__name__}.dbt:run",
    inputs=(DREAM_SNAPSHOT, CURATION, TOMBSTONES, PARENT),
    settings=(
        "data.holdout", "data.eval_split", "data.max_samples", "data.max_rows_per_agent", "meta.seed",
        "incremental.replay_ratio", "incremental.max_replay_rows",
    ),
    version=5,
    fetch=f"{__name__}.dbt:fetch",
    fetches_when_finished=False,
    group="corpus",
    kind="parquet",
)  # fmt: skip
