"""Promotion as an asset; rollback and status as jobs."""

from collections.abc import Iterator
from pathlib import Path

from dagster import (
    AssetExecutionContext,
    Config,
    DataVersion,
    MaterializeResult,
    OpExecutionContext,
    asset,
    job,
    op,
)
from pydantic import Field

from mindxtrain_assets.clients.webhook import notify
from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.graph.failures import as_failure
from mindxtrain_assets.graph.markdown import table
from mindxtrain_assets.graph.partitions import generations
from mindxtrain_assets.graph.step import step
from mindxtrain_assets.pipeline.store import StoreResource
from mindxtrain_assets.registry import decisions
from mindxtrain_assets.registry.status import champions_in_words, status, status_table
from mindxtrain_assets.release.follow import after_promotion, after_rollback

PROMOTE_JOB = "promote"
WATCHED = "mindxtrain/attempt"
"""The tag of a run that the sensor started."""


class Promotion(Config):
    force: bool = Field(default=False, description="Promote whatever the verdict. The ledger records it.")
    reason: str = Field(default="", description="For the ledger.")


@asset(partitions_def=generations, deps=["gate"], group_name="release", output_required=False)
def release(context: AssetExecutionContext, config: Promotion, store: StoreResource) -> Iterator[MaterializeResult]:
    """Makes a better generation the champion, in the `promote` job or where gate.promote asks. Then serves and
    publishes it, where serve.on_promotion and publish.on_promotion ask."""
    with step(context, store, "release") as current:
        run, policy = current.run, current.run.recipe().gate.promote
        is_asked = context.job_name == PROMOTE_JOB or config.force
        if not (is_asked or policy == "always" or (policy == "watch" and WATCHED in context.run.tags)):
            current.log(f"left to `mindxtrain promote` or the promote job, as gate.promote is {policy}")
            return
        try:
            entry = decisions.promote(run, config.force, config.reason, is_asked)
        except GateError as error:
            if is_asked:
                raise
            current.log(str(error))
            return
        current.log(str(entry or f"{run.name} is the champion already"))
        if entry:
            notify("promotion", run.name, str(entry), context.log.warning, **entry.details)
        after_promotion(run, current.log)
    details = {key: value for key, value in (entry.details if entry else {}).items() if isinstance(value, str | bool)}
    yield MaterializeResult(data_version=DataVersion(run.manifest_digest), metadata=details | {"reused": not entry})


class Rollback(Config):
    to: str = Field(default="", description="An earlier champion. Empty is the one before the last promotion.")
    project: str = Field(default="", description="Needed where several projects have a champion, and `to` is empty.")
    reason: str = Field(default="", description="For the ledger.")


@op
def roll_back(context: OpExecutionContext, config: Rollback, store: StoreResource) -> None:
    with as_failure("rollback"):
        entry = decisions.rollback(Path(store.home), config.to or None, config.reason, config.project or None)
        context.log.info(str(entry))
        after_rollback(Path(store.home), entry, context.log.info)
    context.add_output_metadata({"champion": entry.generation or "the base model"})


@op
def show_status(context: OpExecutionContext, store: StoreResource) -> None:
    with as_failure("status"):
        facts = status(Path(store.home))
        header, *rows = status_table(facts)
        champion = champions_in_words(facts)
        context.log.info(f"Champion: {champion}")
        context.add_output_metadata({"champion": champion, "generations": table(header, rows)})
        if facts["problems"]:
            raise GateError("\n".join(facts["problems"]))


@job(name="rollback", description="Undoes the last promotion, or all since the generation in the config.")
def rollback_job() -> None:
    roll_back()


@job(name="status", description="Shows the champion and each generation's state, and checks the ledger.")
def status_job() -> None:
    show_status()
