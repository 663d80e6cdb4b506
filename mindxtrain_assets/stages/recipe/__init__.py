"""The `recipe` stage."""

from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import RECIPE

STAGE = Stage(
    output=RECIPE,
    description="The resolved recipe, with every default written out. Choose one in this asset's config.",
    run=f"{__name__}.build:run",
    fetch=f"{__name__}.build:fetch",
    fetches_when_finished=False,
    materialize=f"{__name__}.build:materialize_checked",
    describe=f"{__name__}.build:describe",
    group="inputs",
    kind="yaml",
)
