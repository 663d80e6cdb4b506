"""Puts assets, jobs, the sensor and resources together."""

from pathlib import Path

from dagster import AssetSelection, Definitions, colored_console_logger, define_asset_job, in_process_executor

from mindxtrain_assets.core import extras
from mindxtrain_assets.core.home import make_private
from mindxtrain_assets.core.text import is_on
from mindxtrain_assets.graph.action_jobs import action_job
from mindxtrain_assets.graph.ancestry_assets import parent, tombstones
from mindxtrain_assets.graph.corpus_assets import corpus_models, dream_corpus
from mindxtrain_assets.graph.curation_asset import curation
from mindxtrain_assets.graph.gate_asset import gate
from mindxtrain_assets.graph.logger import progress
from mindxtrain_assets.graph.manifest_asset import manifest
from mindxtrain_assets.graph.model_assets import model_assets
from mindxtrain_assets.graph.release_assets import PROMOTE_JOB, release, rollback_job, status_job
from mindxtrain_assets.graph.sensor import dreams_sensor
from mindxtrain_assets.graph.source_assets import base_model, dream_snapshot, recipe
from mindxtrain_assets.pipeline.hub import HubResource
from mindxtrain_assets.pipeline.store import StoreResource
from mindxtrain_assets.registry.watch.target import Target
from mindxtrain_assets.release.actions import publish, serve, stop_serving
from mindxtrain_assets.resources.executor import ExecutorResource
from mindxtrain_assets.stages.corpus_tables.dbt import CorpusDbt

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
_HOW_TO_PROMOTE = """\
Compares a finished generation with the champion, and promotes it if it is better. To promote it whatever the
verdict, add the config `ops: {release: {config: {force: true, reason: why}}}`.
"""


def build_definitions(home: Path, cluster_file: Path | None = None) -> Definitions:
    make_private(home)
    dbt = CorpusDbt()
    models = corpus_models(dbt.parsed(home / "cache"))
    inputs = [recipe, base_model, tombstones, parent, dream_snapshot]
    generation = define_asset_job(JOB, AssetSelection.all(), description=_HOW_TO)
    promote = define_asset_job(PROMOTE_JOB, [gate, release], description=_HOW_TO_PROMOTE)
    actions = [action_job(serve), action_job(stop_serving), action_job(publish)]
    if is_on(extras.SHOWN):
        from mindxtrain_assets.graph.extra_jobs import extra_jobs

        actions += extra_jobs()
    return Definitions(
        assets=[*inputs, curation, models, dream_corpus, *model_assets, manifest, gate, release],
        jobs=[generation, promote, rollback_job, status_job, *actions],
        sensors=[dreams_sensor(home, JOB, Target.from_environment())],
        resources={
            "store": StoreResource(home=str(home)),
            "executor": ExecutorResource.from_environment(cluster_file),
            "hub": HubResource(),
            "dbt": dbt,
        },
        # A process for each step would import Dagster and PyTorch each time.
        executor=in_process_executor,
        loggers={"console": colored_console_logger, "progress": progress},
    )
