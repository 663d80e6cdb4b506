"""The dbt models as assets with their tests as checks, and the corpus that they describe."""

from collections.abc import Iterator, Mapping
from typing import Any

from dagster import (
    AssetCheckResult,
    AssetCheckSpec,
    AssetExecutionContext,
    AssetsDefinition,
    DataVersion,
    MaterializeResult,
    MetadataValue,
    asset,
)
from dagster_dbt import DagsterDbtTranslator, dbt_assets

from mindxtrain_assets.graph.partitions import generations
from mindxtrain_assets.graph.step import step
from mindxtrain_assets.pipeline.store import StoreResource
from mindxtrain_assets.resources.executor import ExecutorResource
from mindxtrain_assets.stages.corpus_tables.dbt import DBT_PROJECT, CorpusDbt, project_digest


class PerGeneration(DagsterDbtTranslator):
    def get_group_name(self, dbt_resource_props: Mapping[str, Any]) -> str:
        return "corpus"

    def get_asset_check_spec(self, *args: Any, **kwargs: Any) -> AssetCheckSpec | None:
        spec = super().get_asset_check_spec(*args, **kwargs)
        return spec and spec._replace(partitions_def=generations)


def corpus_models(manifest: dict[str, Any]) -> AssetsDefinition:
    @dbt_assets(manifest=manifest, partitions_def=generations, dagster_dbt_translator=PerGeneration())
    def corpus_tables(
        context: AssetExecutionContext, store: StoreResource, dbt: CorpusDbt
    ) -> Iterator[MaterializeResult | AssetCheckResult]:
        # The models are built together and stored as one artifact, so a reused one reports as a new one does.
        with step(context, store, "corpus_tables") as current:
            if current.run.is_sealed:
                made = current.as_recorded()
            else:
                made = current.materialize(current.run.recipe(), dbt.build, outside={DBT_PROJECT: project_digest()})
        summary = made.record.summary
        graph = context.job_def.asset_layer.asset_graph
        for key in (key for key in graph.toposorted_asset_keys if key in context.selected_asset_keys):
            name = key.to_user_string()
            path = current.run.of("corpus_tables") / f"{name}.parquet"
            digest = made.record.files[path.relative_to(current.run.path).as_posix()]
            metadata = {
                "dagster/partition_row_count": summary["rows"][name],
                "blake3": digest,
                "path": MetadataValue.path(path),
                "reused": made.reused,
            }
            yield MaterializeResult(asset_key=key, data_version=DataVersion(digest), metadata=metadata)
        for check in context.selected_asset_check_keys:
            failing = summary["failing_rows"][check.name]
            yield AssetCheckResult(
                asset_key=check.asset_key,
                check_name=check.name,
                passed=not failing,
                metadata={"failing rows": failing},
            )

    return corpus_tables


@asset(partitions_def=generations, deps=["corpus_rows", "row_ledger"], group_name="corpus", kinds={"json"})
def dream_corpus(context: AssetExecutionContext, store: StoreResource, executor: ExecutorResource) -> MaterializeResult:
    """The distinct rows, split by prompt into training and hold-out, and the fate of every row that was read."""
    with step(context, store, "dream_corpus") as current:
        return current.result(current.materialize(current.run.recipe(), executor.run))
