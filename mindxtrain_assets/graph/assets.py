"""Makes an asset of a stage's declaration."""

import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dagster import (
    AssetCheckResult,
    AssetCheckSeverity,
    AssetCheckSpec,
    AssetExecutionContext,
    AssetsDefinition,
    AssetSpec,
    DataVersion,
    MaterializeResult,
    PreviewWarning,
    multi_asset,
)

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.hashing import hashing_once
from mindxtrain_assets.core.home import using_home
from mindxtrain_assets.core.user_code import resolve
from mindxtrain_assets.graph.failures import as_failure
from mindxtrain_assets.graph.logger import stage_logs
from mindxtrain_assets.graph.metadata import to_dagster
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.graph.steps import StepReporter
from mindxtrain_assets.pipeline.context import Context, Materialized
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.pipeline.stage import CheckResult, ChecksFailed, Stage
from mindxtrain_assets.pipeline.ui_words import for_the_ui
from mindxtrain_assets.provenance.artifacts import RECEIPT, RECIPE
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.registry.integrity import alteration_of
from mindxtrain_assets.stages.manifest import VERIFIES

ROOTS = "mindxtrain/roots"
"""The tag of a run whose recipe came from the network: the folders that it may read, as JSON."""
Events = Iterator[MaterializeResult | AssetCheckResult]

# Per-partition asset checks are a preview feature; the Dagster version is pinned for them.
warnings.filterwarnings("ignore", category=PreviewWarning, message=".*partitions_def on an AssetCheckSpec")


def _review(*arguments: Any) -> list[str]:
    from mindxtrain_assets.extras.proof.review import review

    return list(review(*arguments).details["objections"])


@contextmanager
def opened(
    dagster: AssetExecutionContext,
    namespace: Namespace,
    stage: Stage,
    recipe_of: Callable[[RunFolder], Recipe] = RunFolder.recipe,
) -> Iterator[Context]:
    """Takes the generation's lock, and gives the stage what it needs of Dagster and of the resources."""
    log, warn = stage_logs(dagster.log, stage.name)
    store = namespace.resource(dagster, "store")
    run, roots = RunFolder(Path(store.home), dagster.partition_key), dagster.run.tags.get(ROOTS)
    selected = dagster.job_def.asset_layer.selected_asset_keys
    with using_home(run.home), run.locked(log), hashing_once(dagster.run.run_id), ExitStack() as cleanup:
        store.uphold_tombstones(log)
        upcoming = [s for s in namespace.stages.values() if namespace.key(s.name) in selected and not run.is_sealed]
        context = Context(
            stage=stage,
            run=run,
            recipe_of=recipe_of,
            stages=namespace.stages,
            upcoming=upcoming,
            hub=namespace.resource(dagster, "hub").client(),
            executor=namespace.resource(dagster, "executor").executor(store.slots(dagster.instance)),
            log=log,
            warn=warn,
            report=StepReporter(dagster, run, [each.name for each in upcoming], warn, cleanup),
            roots=None if roots is None else list(map(Path, json.loads(roots))),
            review=_review,
            cleanup=cleanup,
        )
        context.check_confined()
        yield context


def check_results(dagster: AssetExecutionContext, results: Mapping[str, CheckResult]) -> Events:
    """Those of the selected checks that have a result. Dagster shows the others as skipped."""
    for spec in dagster.assets_def.check_specs:
        if spec.key in dagster.selected_asset_check_keys and spec.name in results:
            passed, reason = results[spec.name]
            yield AssetCheckResult(
                asset_key=spec.asset_key,
                check_name=spec.name,
                passed=bool(passed),
                description=for_the_ui(reason),
                severity=AssetCheckSeverity.ERROR if spec.blocking else AssetCheckSeverity.WARN,
            )


def materialized(dagster: AssetExecutionContext, namespace: Namespace, context: Context, made: Materialized) -> Events:
    stage = context.stage
    if (key := namespace.key(stage.name)) in dagster.selected_asset_keys:
        metadata = to_dagster(made.metadata | {"reused": made.reused}, context.run, dagster.instance)
        version = DataVersion(made.digest) if made.digest else None
        yield MaterializeResult(asset_key=key, data_version=version, metadata=metadata)
    yield from check_results(dagster, made.checks)
    for check in stage.checks:
        passed, reason = made.checks.get(check.name, (True, ""))
        if check.blocking and not passed:
            raise StageError(f"The check {check.name} of {stage.name} failed for {context.run.name}: {reason}")


def run_stage(
    dagster: AssetExecutionContext,
    namespace: Namespace,
    stage: Stage,
    recipe_of: Callable[[RunFolder], Recipe] = RunFolder.recipe,
    to_events: Callable[[AssetExecutionContext, Namespace, Context, Materialized], Events] = materialized,
) -> Events:
    with as_failure(stage.name):
        try:
            with opened(dagster, namespace, stage, recipe_of) as context:
                made = resolve(stage.materialize)(context)
        except ChecksFailed as error:
            yield from check_results(dagster, {name: (False, reason) for name, reason in error.reasons.items()})
            raise
        yield from to_events(dagster, namespace, context, made)


def spec_of(namespace: Namespace, stage: Stage) -> AssetSpec:
    """Every stage reads the recipe. That edge is drawn only for those without another input."""
    inputs = stage.inputs or (() if stage.output == RECIPE else (RECIPE,))
    return AssetSpec(
        namespace.key(stage.name),
        deps=[namespace.key(artifact.name) for artifact in inputs],
        description=stage.description,
        group_name=namespace.named(stage.group),
        kinds={stage.kind},
        code_version=str(stage.version),
        partitions_def=namespace.partitions,
        skippable=True,
    )


def as_asset(
    namespace: Namespace, stage: Stage, specs: Sequence[AssetSpec] = (), check_specs: Sequence[AssetCheckSpec] = ()
) -> Callable[[Callable[..., Events]], AssetsDefinition]:
    """A decorator. `specs` and `check_specs` are for a stage whose parts are assets of their own."""
    key, partitions = namespace.key(stage.name), namespace.partitions
    own_checks = [
        AssetCheckSpec(c.name, asset=key, description=c.description, blocking=c.blocking, partitions_def=partitions)
        for c in stage.checks
    ]
    return multi_asset(
        name=namespace.op_name(stage.name),
        specs=specs or [spec_of(namespace, stage)],
        check_specs=[*own_checks, *check_specs],
        can_subset=True,
        required_resource_keys=namespace.resource_keys,
    )


def _verified_again(dagster: AssetExecutionContext, namespace: Namespace) -> Events:
    """The manifest's check by itself, which makes nothing and waits for nothing. Without a partition it checks all."""
    home = Path(namespace.resource(dagster, "store").home)
    runs = [RunFolder(home, dagster.partition_key)] if dagster.has_partition_key else generations_in(home)
    with as_failure(RECEIPT.name):
        faults = [fault for run in runs if run.is_sealed and (fault := alteration_of(run, rehash=True))]
    faults += [] if any(run.is_sealed for run in runs) else ["There is no manifest yet. Materialize it first."]
    yield from check_results(dagster, {VERIFIES.name: (not faults, "\n".join(faults) or "Every file is as signed.")})


def stage_asset(namespace: Namespace, stage: Stage) -> AssetsDefinition:
    @as_asset(namespace, stage)
    def definition(context: AssetExecutionContext) -> Events:
        if stage.output == RECEIPT and not context.selected_asset_keys:
            yield from _verified_again(context, namespace)
        else:
            yield from run_stage(context, namespace, stage)

    return definition
