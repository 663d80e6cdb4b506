"""Puts assets, job and resources together."""

from pathlib import Path

from dagster import AssetSelection, Definitions, colored_console_logger, define_asset_job, in_process_executor

from mindxtrain_assets.graph.corpus_assets import corpus_models, dream_corpus
from mindxtrain_assets.graph.logger import progress
from mindxtrain_assets.graph.manifest_asset import manifest
from mindxtrain_assets.graph.model_assets import model_assets
from mindxtrain_assets.graph.source_assets import base_model, dream_snapshot, recipe
from mindxtrain_assets.resources.dbt import corpus_dbt
from mindxtrain_assets.resources.executor import ExecutorResource
from mindxtrain_assets.resources.hub import HubResource
from mindxtrain_assets.resources.store import StoreResource

JOB = "generation"
_HOW_TO = """\
From dreams to a verified model. Press **Materialize all**, add a partition to name the generation, and select it.
Without config it uses the default recipe. To choose another, open **Config** and add:

```yaml
ops:
  recipe:
    config:
      recipe: quickstart  # or a file
      data: data/memory
      overrides: [data.max_samples=320]
```
"""


def build_definitions(home: Path) -> Definitions:
    dbt = corpus_dbt()
    models = corpus_models(dbt.parsed(home / "cache"))
    return Definitions(
        assets=[recipe, base_model, dream_snapshot, models, dream_corpus, *model_assets, manifest],
        jobs=[define_asset_job(JOB, AssetSelection.all(), description=_HOW_TO)],
        resources={
            "store": StoreResource(home=str(home)),
            "executor": ExecutorResource(),
            "hub": HubResource(),
            "dbt": dbt,
        },
        # A process for each step would import Dagster and PyTorch each time.
        executor=in_process_executor,
        loggers={"console": colored_console_logger, "progress": progress},
    )
