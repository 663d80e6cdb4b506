"""`corpus_tables`, with each of its dbt models as an asset and their tests as checks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dagster import AssetExecutionContext, AssetKey, AssetsDefinition, DataVersion, MaterializeResult
from dagster_dbt import DagsterDbtTranslator, dbt_assets

from mindxtrain_assets.graph.assets import Events, as_asset, materialized, run_stage, spec_of
from mindxtrain_assets.graph.metadata import to_dagster
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.pipeline.context import Context, Materialized
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.stages.corpus_tables.dbt import parsed_project


def _events(dagster: AssetExecutionContext, namespace: Namespace, context: Context, made: Materialized) -> Events:
    """The models are built together and stored as one artifact, so a reused one reports as a new one does."""
    run, stage = context.run, context.stage
    record = run.record(stage.name)
    assert record
    for key in dagster.job_def.asset_layer.asset_graph.toposorted_asset_keys:
        if key in dagster.selected_asset_keys and (model := key.path[-1]) != stage.name:
            digest = record.files[file := f"{stage.output.path}/{model}.parquet"]
            shown = {"dagster/partition_row_count": record.summary["rows"][model], "blake3": digest}
            metadata = to_dagster(shown | {"path": run.path / file, "reused": made.reused})
            yield MaterializeResult(asset_key=key, data_version=DataVersion(digest), metadata=metadata)
    tests = {name: (not rows, f"{rows} failing rows") for name, rows in record.summary["failing_rows"].items()}
    yield from materialized(dagster, namespace, context, replace(made, checks=tests))


def dbt_asset(namespace: Namespace, stage: Stage) -> AssetsDefinition:
    class Translator(DagsterDbtTranslator):
        def get_asset_key(self, dbt_resource_props: Mapping[str, Any]) -> AssetKey:
            return namespace.key(super().get_asset_key(dbt_resource_props).path[-1])

        def get_group_name(self, dbt_resource_props: Mapping[str, Any]) -> str:
            return namespace.named("corpus_sql")

    manifest, partitions = parsed_project(namespace.home / "cache"), namespace.partitions

    @dbt_assets(manifest=manifest, partitions_def=partitions, dagster_dbt_translator=Translator())
    def models() -> Events:
        """Only its specs are used."""
        yield from ()

    feeding = {dep.asset_key for spec in models.specs for dep in spec.deps}
    last = [spec.key for spec in models.specs if spec.key not in feeding]
    specs = [*models.specs, spec_of(namespace, stage).merge_attributes(deps=last)]
    tests = [spec._replace(partitions_def=partitions, blocking=True) for spec in models.check_specs]

    @as_asset(namespace, stage, specs, tests)
    def definition(context: AssetExecutionContext) -> Events:
        yield from run_stage(context, namespace, stage, to_events=_events)

    return definition
