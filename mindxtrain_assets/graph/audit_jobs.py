"""The jobs that audit and look after a home. They have no partition, so they do not wait for a training."""

from pathlib import Path
from typing import Any

from dagster import Config, DefaultScheduleStatus, JobDefinition, OpExecutionContext, ScheduleDefinition, op
from pydantic import Field

from mindxtrain_assets.clients.webhook import notify
from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.graph.action_jobs import action_job, home_of, job_of
from mindxtrain_assets.graph.failures import as_failure
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.graph.standing import Standing
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.run_folder import find_generation, generations_in
from mindxtrain_assets.provenance.signing import repair as mending
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.registry.audit.selection import select
from mindxtrain_assets.registry.housekeeping import collect_garbage
from mindxtrain_assets.registry.integrity import alteration_of
from mindxtrain_assets.release import forgetting


class Verifying(Config):
    generation: str = Field(default="", description="Empty verifies every finished generation.")


def verify_job(namespace: Namespace) -> JobDefinition:
    @op(name=namespace.op_name("verify_generations"), required_resource_keys=namespace.resource_keys)
    def verify_generations(context: OpExecutionContext, config: Verifying) -> None:
        with as_failure("verify"), home_of(context, namespace) as home:
            named = [find_generation(home, config.generation)] if config.generation else []
            runs, faults = named or [run for run in generations_in(home) if run.is_sealed], []
            for run in runs:
                Standing(context.instance, namespace, context.run).verified(
                    run, fault := alteration_of(run, rehash=True)
                )
                context.log.info(fault or f"{run.name} is as it was signed.")
                if fault:
                    faults.append(fault)
                    notify("altered", run.name, fault, context.log.warning)
            context.add_output_metadata({"generations": len(runs), "ledger entries": len(list(Ledger(home).entries()))})
            if faults:
                raise MismatchError("\n".join(faults))

    does = "Hashes every file of the finished generations again, and sets each one's check `receipt_verifies`."
    return job_of(namespace, "verify", does, verify_generations)


def verify_schedule(namespace: Namespace, job: JobDefinition) -> ScheduleDefinition:
    name, running = namespace.named("verify_daily"), DefaultScheduleStatus.RUNNING
    return ScheduleDefinition(name, job=job, cron_schedule="17 3 * * *", default_status=running)


def forget(
    home: Path, log: Log, row_ids: list[str] | None = None, purge: bool = False, reason: str = ""
) -> dict[str, Any]:
    """Forgets rows by their ids, which the search page gives. `purge` also erases their text. Neither can be undone."""
    selection = select(home, row_ids or ())
    if not selection.ids:
        raise InputError("row_ids is empty. Find the ids on the search page.")
    erased = forgetting.forget(home, selection.ids, purge, reason, log)
    return {"rows": len(selection.rows), "tainted": selection.tainted, "erased": erased.files}


def gc(home: Path, log: Log, keep: int = 3, dry_run: bool = False) -> dict[str, Any]:
    """Frees the weights of tainted generations, then those of all but the newest `keep`. Receipts and lineage stay."""
    if (result := collect_garbage(home, max(keep, 0), dry_run))["damaged"]:
        raise MismatchError("\n".join(result["damaged"].values()))
    return result


def repair(home: Path, log: Log, reason: str = "") -> dict[str, Any]:
    """Mends a damaged ledger. No tombstone is lost, the damaged file is kept, and the repair is recorded."""
    entry = mending.repair(home, reason)
    forgetting.uphold_tombstones(home, log)
    return {"repaired": entry is not None} | (entry.details if entry else {})


def upkeep_jobs(namespace: Namespace) -> list[JobDefinition]:
    return [action_job(namespace, action) for action in (forget, gc, repair)]
