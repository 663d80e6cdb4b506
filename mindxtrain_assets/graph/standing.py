"""Keeps what Dagster shows true after things that are no materialization: a rollback, a tombstone, a refused launch.

Dagster's history cannot be edited, so a sensor appends events that say how things stand now.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from dagster import (
    AssetCheckEvaluation,
    AssetCheckKey,
    AssetCheckSeverity,
    AssetKey,
    AssetMaterialization,
    AssetRecordsFilter,
    AssetsDefinition,
    AssetSpec,
    DagsterEventType,
    DagsterInstance,
    DagsterRun,
    DagsterRunStatus,
    DefaultSensorStatus,
    EventLogRecord,
    JobDefinition,
    OpExecutionContext,
    RunRequest,
    RunsFilter,
    SensorDefinition,
    SensorEvaluationContext,
    SensorResult,
    op,
    sensor,
)
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationPlanned,
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.definitions.partitions.subset import DefaultPartitionsSubset
from dagster._core.event_api import PartitionKeyFilter
from dagster._core.events import DagsterEvent
from dagster._core.storage.asset_check_execution_record import COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.graph.action_jobs import job_of
from mindxtrain_assets.graph.failures import as_failure
from mindxtrain_assets.graph.metadata import to_dagster
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.pipeline.display import Page, table
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.pipeline.ui_words import for_the_ui
from mindxtrain_assets.provenance.artifacts import PROMOTION, RECEIPT, VERDICT
from mindxtrain_assets.registry.integrity import alteration_of
from mindxtrain_assets.registry.status import champion_names, champions_in_words, state_of
from mindxtrain_assets.stages.gate.verdict import NO_FORGOTTEN_ROW, about_taint
from mindxtrain_assets.stages.manifest import VERIFIES

CHAMPION = "champion"
_ENDED_BADLY = [DagsterRunStatus.FAILURE, DagsterRunStatus.CANCELED]


def champion_asset(namespace: Namespace) -> AssetSpec:
    return AssetSpec(
        namespace.key(CHAMPION),
        deps=[namespace.key(PROMOTION.name)],
        description="The generation that is the champion now, by the ledger. It follows promotions, rollbacks and "
        "forgotten rows by itself.",
        group_name=namespace.named("release"),
    )


class Standing:
    """One model's events in one Dagster instance. A check needs a `run`: Dagster stores only one result without."""

    def __init__(self, instance: DagsterInstance, namespace: Namespace, run: DagsterRun | None = None) -> None:
        self.instance, self.namespace, self.run = instance, namespace, run
        self._planned: set[tuple[AssetCheckKey, str]] = set()

    def _report(self, kind: DagsterEventType, data: Any) -> None:
        assert self.run
        self.instance.report_dagster_event(
            DagsterEvent(kind.value, self.run.job_name, event_specific_data=data), self.run.run_id
        )

    def _latest(self, key: AssetKey, partition: str | None = None) -> EventLogRecord | None:
        wanted = AssetRecordsFilter(key, asset_partitions=[partition] if partition else None)
        return next(iter(self.instance.fetch_materializations(wanted, limit=1).records), None)

    def _shown(self, key: AssetKey, partition: str | None, label: str) -> Any:
        made = getattr(self._latest(key, partition), "asset_materialization", None)
        return made and getattr(made.metadata.get(label), "value", None)

    def _executions(self, key: AssetCheckKey, partition: str, **wanted: Any) -> Sequence[Any]:
        only = PartitionKeyFilter(key=partition)
        return self.instance.event_log_storage.get_asset_check_execution_history(
            key, 1, partition_filter=only, **wanted
        )

    def _last_evaluation(self, key: AssetCheckKey, partition: str) -> Any:
        done = self._executions(key, partition, status=COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES)
        return done[0].evaluation if done else None

    def _check(self, key: AssetCheckKey, partition: str, passed: bool, text: str | None, severity: Any) -> None:
        made, target = self._latest(key.asset_key, partition), None
        if made:
            target = AssetCheckEvaluationTargetMaterializationData(
                storage_id=made.storage_id, run_id=made.run_id, timestamp=made.timestamp
            )
        if (key, partition) not in self._planned:
            self._planned.add((key, partition))
            only = DefaultPartitionsSubset({partition})
            planned = AssetCheckEvaluationPlanned(asset_key=key.asset_key, check_name=key.name, partitions_subset=only)
            self._report(DagsterEventType.ASSET_CHECK_EVALUATION_PLANNED, planned)
        result = AssetCheckEvaluation(key.asset_key, key.name, passed, {}, target, severity, text, partition=partition)
        self._report(DagsterEventType.ASSET_CHECK_EVALUATION, result)

    def _materialize(self, asset: str, partition: str | None, metadata: dict[str, Any], run: RunFolder | None) -> None:
        shown = to_dagster(metadata | ({"overview": Page("overview")} if run else {}), run, self.instance)
        self.instance.report_runless_asset_event(
            AssetMaterialization(self.namespace.key(asset), None, shown, partition)
        )

    def verified(self, run: RunFolder, fault: str | None) -> None:
        key, text = AssetCheckKey(self.namespace.key(RECEIPT.name), VERIFIES.name), fault or "Every file is as signed."
        self._check(key, run.name, not fault, for_the_ui(text), AssetCheckSeverity.ERROR)

    def _tainted_but_green(self) -> Iterator[tuple[AssetCheckKey, str, list[str]]]:
        registry = Registry(self.namespace.home).read()
        check = AssetCheckKey(self.namespace.key(VERDICT.name), NO_FORGOTTEN_ROW)
        for run in generations_in(registry.home):
            with suppress(MindxtrainError):  # Verifying says what is wrong with it.
                if (taint := registry.taint(run)) and getattr(self._last_evaluation(check, run.name), "passed", True):
                    yield check, run.name, taint

    def show_taint(self) -> None:
        for check, name, taint in self._tainted_but_green():
            self._check(check, name, False, about_taint(taint), AssetCheckSeverity.ERROR)

    def show_the_champion(self) -> None:
        registry, key = Registry(self.namespace.home).read(), self.namespace.key
        names, states = champion_names(registry), {}
        now = champions_in_words({"champions": names, "problems": []})
        promoted = {entry.generation for entry in registry.entries if entry.kind == "promotion"}
        for run in (run for run in generations_in(registry.home) if run.name in promoted):
            with suppress(MindxtrainError):
                states[run] = state_of(registry, run, names.values(), registry.taint(run))
        stale = [run for run, state in states.items() if self._shown(key(PROMOTION.name), run.name, "state") != state]
        champions = [run for run, state in states.items() if state == CHAMPION]
        # The champion's comes last, as the asset shows its newest.
        for run in [*(run for run in stale if run not in champions), *(champions if stale else ())]:
            self._materialize(PROMOTION.name, run.name, {"state": states[run], "champion now": now}, run)
        if self._shown(key(CHAMPION), None, CHAMPION) != now:
            decisions = [[str(e)] for e in registry.entries[::-1] if e.kind in ("promotion", "rollback")][:10]
            facts = {CHAMPION: now, "latest decisions": table(["in the ledger"], decisions)}
            self._materialize(CHAMPION, None, facts, next(iter(champions), None))

    def _left_undone(self, assets: Sequence[AssetsDefinition]) -> Iterator[tuple[RunFolder, AssetMaterialization]]:
        """What finished generations have, though the last run that planned it failed or was cancelled."""
        storage, runs = self.instance.event_log_storage, {run.name: run for run in generations_in(self.namespace.home)}
        for key in (key for asset in assets for key in asset.keys):
            attempts = storage.get_latest_asset_partition_materialization_attempts_without_materializations(key)
            for name, (run_id, _) in attempts.items():
                has_failed = getattr(self.instance.get_run_by_id(run_id), "status", None) in _ENDED_BADLY
                made = getattr(self._latest(key, name), "asset_materialization", None)
                if has_failed and made and name in runs and runs[name].is_sealed:
                    yield runs[name], made

    def needs_a_run(self, assets: Sequence[AssetsDefinition]) -> bool:
        return any(self._tainted_but_green()) or any(self._left_undone(assets))

    def undo_failed_launches(self, assets: Sequence[AssetsDefinition]) -> None:
        """A launch that fails takes nothing from a finished generation, so what Dagster showed of it still holds."""
        undone = list(self._left_undone(assets))
        faults = {run: alteration_of(run) for run in {run for run, _ in undone}}
        for run, made in (each for each in undone if not faults[each[0]]):
            self.instance.report_runless_asset_event(made)
            for check in (check for asset in assets for check in asset.check_keys if check.asset_key == made.asset_key):
                if last := self._last_evaluation(check, run.name):
                    self._check(check, run.name, last.passed, last.description, last.severity)
        for run, fault in faults.items():
            self.verified(run, fault)


def refresh_job(namespace: Namespace, assets: Sequence[AssetsDefinition]) -> JobDefinition:
    @op(name=namespace.op_name("refresh_assets"), required_resource_keys=namespace.resource_keys)
    def refresh_assets(context: OpExecutionContext) -> None:
        with as_failure("refresh"):
            (shown := Standing(context.instance, namespace, context.run)).undo_failed_launches(assets)
            shown.show_taint()
            shown.show_the_champion()

    does = "Brings the assets and checks up to the ledger and the run folders. The sensor `standing` starts it."
    return job_of(namespace, "refresh", does, refresh_assets)


def standing_sensor(namespace: Namespace, assets: Sequence[AssetsDefinition], job_name: str) -> SensorDefinition:
    @sensor(
        name=namespace.named("standing"),
        job_name=job_name,
        minimum_interval_seconds=10,
        default_status=DefaultSensorStatus.RUNNING,
        description="Keeps assets and checks true after a rollback, a tombstone or a failed launch.",
    )
    def standing(context: SensorEvaluationContext) -> SensorResult:
        failed = context.instance.get_runs(RunsFilter(statuses=_ENDED_BADLY), limit=20)
        last = next((run.run_id for run in failed if run.job_name != job_name), None)
        ledger, shown = namespace.home / "ledger.jsonl", Standing(context.instance, namespace)
        if (cursor := digest_json([ledger.exists() and ledger.stat().st_mtime_ns, last])) == context.cursor:
            return SensorResult(skip_reason="Nothing has changed.")
        try:
            shown.show_the_champion()
            if shown.needs_a_run(assets):
                return SensorResult([RunRequest(tags=namespace.run_tags)], cursor=cursor)
        except MindxtrainError as error:
            return SensorResult(skip_reason=for_the_ui(str(error)))
        return SensorResult(skip_reason="The assets are up to date.", cursor=cursor)

    return standing
