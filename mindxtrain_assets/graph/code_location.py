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


def build_definitions(home: Path) -> Definitions:
    dbt = corpus_dbt()
    models = corpus_models(dbt.parsed(home / "cache"))
    description = (
        "From dreams to a verified model. Add a partition to name the generation, then choose a recipe."
    )
    return Definitions(
        assets=[recipe, base_model, dream_snapshot, models, dream_corpus, *model_assets, manifest],
        jobs=[define_asset_job(JOB, AssetSelection.all(), description=description)],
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
