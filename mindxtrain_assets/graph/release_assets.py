"""Promotion as an asset; rollback and status as jobs."""

from collections.abc import Iterator

from dagster import AssetExecutionContext, AssetsDefinition, Config, JobDefinition, OpExecutionContext, op
from pydantic import Field

from mindxtrain_assets.clients.webhook import notify
from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.graph.action_jobs import home_of, job_of
from mindxtrain_assets.graph.assets import Events, as_asset, materialized, opened
from mindxtrain_assets.graph.failures import as_failure
from mindxtrain_assets.graph.metadata import to_dagster
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.graph.standing import Standing
from mindxtrain_assets.pipeline.context import Context, Materialized
from mindxtrain_assets.pipeline.display import table
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import PROMOTION, VERDICT
from mindxtrain_assets.registry import decisions
from mindxtrain_assets.registry.status import champions_in_words, status, status_table
from mindxtrain_assets.release.follow import after_promotion, after_rollback

PROMOTE_JOB = "promote"
WATCHED = "mindxtrain/attempt"
"""The tag of a run that the sensor started."""
RELEASE = Stage(
    output=PROMOTION,
    description="Makes a better generation the champion, in the `promote` job or where gate.promote asks. Then serves "
    "and publishes it, where serve.on_promotion and publish.on_promotion ask.",
    inputs=(VERDICT,),
    group="release",
)


class Promotion(Config):
    force: bool = Field(default=False, description="Promote whatever the verdict. The ledger records it.")
    reason: str = Field(default="", description="For the ledger.")
    canary: float = Field(default=0.0, ge=0, le=0.9, description="Only try it, on this share of the gateway's users.")


def _release(context: Context, config: Promotion, is_asked: bool, is_watched: bool) -> Materialized | None:
    run, policy = context.run, context.recipe.gate.promote
    if not (is_asked or policy == "always" or (policy == "watch" and is_watched)):
        context.log(f"left to `mindxtrain promote` or the promote job, as gate.promote is {policy}")
        return None
    try:
        share = config.canary or (0 if is_asked else context.recipe.gate.canary_share)
        entry = decisions.promote(run, config.force, config.reason, is_asked, share)
    except GateError as error:
        if is_asked:
            raise
        context.log(str(error))
        return None
    context.log(str(entry or f"{run.name} is the champion already"))
    if entry and entry.kind == "canary":
        notify("canary", run.name, str(entry), context.warn, **entry.details)
        return None
    if entry:
        notify("promotion", run.name, str(entry), context.warn, **entry.details)
    after_promotion(run, context.log)
    details = {key: value for key, value in (entry.details if entry else {}).items() if isinstance(value, str | bool)}
    return Materialized(run.manifest_digest, not entry, details | {"state": "champion", "champion now": run.name})


def release_asset(namespace: Namespace) -> AssetsDefinition:
    @as_asset(namespace, RELEASE)
    def definition(context: AssetExecutionContext, config: Promotion) -> Events:
        is_asked = context.job_name == namespace.named(PROMOTE_JOB) or config.force
        with as_failure(RELEASE.name), opened(context, namespace, RELEASE) as current:
            made = _release(current, config, is_asked, WATCHED in context.run.tags)
        if made:
            yield from materialized(context, namespace, current, made)

    return definition


class Rollback(Config):
    to: str = Field(default="", description="An earlier champion. Empty is the one before the last promotion.")
    project: str = Field(default="", description="Needed where several projects have a champion, and `to` is empty.")
    reason: str = Field(default="", description="For the ledger.")


def champion_jobs(namespace: Namespace) -> Iterator[JobDefinition]:
    @op(name=namespace.op_name("roll_back"), required_resource_keys=namespace.resource_keys)
    def roll_back(context: OpExecutionContext, config: Rollback) -> None:
        with as_failure("rollback"), home_of(context, namespace) as home:
            entry = decisions.rollback(home, config.to or None, config.reason, config.project or None)
            context.log.info(str(entry))
            Standing(context.instance, namespace).show_the_champion()
            after_rollback(home, entry, context.log.info)
        context.add_output_metadata({"champion": entry.generation or "the base model"})

    @op(name=namespace.op_name("show_status"), required_resource_keys=namespace.resource_keys)
    def show_status(context: OpExecutionContext) -> None:
        with as_failure("status"), home_of(context, namespace) as home:
            facts = status(home)
            header, *rows = status_table(facts)
            champion = champions_in_words(facts)
            context.log.info(f"Champion: {champion}")
            context.add_output_metadata(to_dagster({"champion": champion, "generations": table(header, rows)}))
            if facts["problems"]:
                raise GateError("\n".join(facts["problems"]))

    undoes = "Undoes the last promotion, or all since the generation in the config."
    yield job_of(namespace, "rollback", undoes, roll_back)
    yield job_of(
        namespace, "status", "Shows the champion and each generation's state, and checks the ledger.", show_status
    )
