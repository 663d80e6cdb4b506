"""The comparison with the champion, with each of its rules as a check."""

from collections.abc import Iterator

from dagster import (
    AssetCheckResult,
    AssetCheckSeverity,
    AssetCheckSpec,
    AssetExecutionContext,
    DataVersion,
    MaterializeResult,
    asset,
)

from mindxtrain_assets.core.errors import GateError, InputError, MismatchError
from mindxtrain_assets.core.extras import SHOWN as EXTRAS
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.text import is_on, timestamp
from mindxtrain_assets.graph.markdown import Metadata, table
from mindxtrain_assets.graph.partitions import generations
from mindxtrain_assets.graph.step import Step, step
from mindxtrain_assets.pipeline.hub import HubResource
from mindxtrain_assets.pipeline.parentage import check_base, held_out_of
from mindxtrain_assets.pipeline.registry import Standing
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.store import StoreResource
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.record import Cause
from mindxtrain_assets.resources.executor import ExecutorResource
from mindxtrain_assets.stages.gate.verdict import CHECKS, UNLOADABLE, VERSION, Finding, Verdict
from mindxtrain_assets.stages.gate.verdicts import contest_key, standing_verdict, store_verdict

_DESCRIPTIONS = {
    "verdict_is_better": "Every comparison with the champion passed.",
    "no_forgotten_row": "Neither it nor an ancestor trained on a row that has a tombstone.",
    **{str(name): description for name, description in CHECKS.items()},
}
if is_on(EXTRAS):
    _DESCRIPTIONS["review_approves"] = "The classroom, boardroom and dojo that the recipe asks for have no objection."


def _uncompared(run: RunFolder, champion: RunFolder) -> Verdict:
    reason = "not measured: its base model has changed or gone. Restore that, or promote by force"
    return Verdict(
        generation=run.name,
        champion=champion.name,
        at=timestamp(),
        seconds=0,
        confidence=run.recipe().gate.confidence,
        prompts_excluded=0,
        findings=(Finding(check="answers_are_better", what=UNLOADABLE, result="unclear", reason=reason),),
    )


def _judge(
    current: Step, champion: RunFolder | None, tombstones: set[str], executor: ExecutorResource, hub: HubResource
) -> Verdict:
    def model_dir(run: RunFolder) -> str:
        if not run.has_weights:
            raise InputError(f"gc has freed the weights of {run.name}, so it cannot be compared.")
        return str(hub.locate(run.recipe().model, read_pin(run.of("base_model"))))

    run = current.run
    if champion:
        champion.verified()
        try:
            check_base(champion, run.recipe().model)
        except (InputError, MismatchError):
            return _uncompared(run, champion)
    given = {
        "held_out_of": held_out_of(run, champion),
        "tombstones": sorted(tombstones),
        "model_dir": model_dir(run),
        "champion": champion and {"run": str(champion.path), "model_dir": model_dir(champion)},
    }
    inputs = {"base_model": run.require("base_model").digest}
    cause = Cause(asset="gate", stage_version=VERSION, settings={}, inputs=inputs, outside={})
    with run.workspace() as work:
        job = current.store.job(run.recipe(), cause, run.path, work, current.log, given)
        judged = executor.call("stages.gate.compare:run", job, current.context).summary
    return Verdict(**{key: value for key, value in judged.items() if key in Verdict.model_fields})


def _review(current: Step, champion: RunFolder | None, verdict: Verdict, taint: list[str]) -> list[str] | None:
    """The objections, or None where the recipe asks for no review."""
    run = current.run
    if not run.recipe().gate.is_reviewed or champion == run:
        return None
    if verdict.reasons or taint or not run.has_weights:
        return ["no review is held unless it may be promoted on its measurements"]
    from mindxtrain_assets.extras.proof.review import review

    objections = list(review(run, verdict, contest_key(run, champion), current.log).details["objections"])
    current.log(f"review: {'; '.join(objections) or 'approved'}")
    return objections


def _checks(verdict: Verdict, taint: list[str], objections: list[str] | None) -> Iterator[tuple[str, bool, str]]:
    yield "verdict_is_better", not verdict.reasons, "; ".join([str(verdict), *verdict.reasons])
    yield "no_forgotten_row", not taint, ", ".join(taint)
    yield "review_approves", not objections, "not asked for" if objections is None else "; ".join(objections)
    for name in CHECKS:
        findings = [finding for finding in verdict.findings if finding.check == name]
        passed = bool(findings) and not any(finding.blocks for finding in findings)
        yield name, passed, "; ".join(map(str, findings)) or "not measured"


@asset(
    partitions_def=generations,
    deps=["manifest"],
    group_name="release",
    kinds={"pytorch"},
    check_specs=[
        AssetCheckSpec(name, asset="gate", description=text, partitions_def=generations)
        for name, text in _DESCRIPTIONS.items()
    ],
)
def gate(
    context: AssetExecutionContext, store: StoreResource, executor: ExecutorResource, hub: HubResource
) -> MaterializeResult:
    """Better, worse or inconclusive against the champion, on prompts that neither has trained on."""
    with step(context, store, "gate") as current:
        run = current.run
        run.verified()
        standing = Standing(run.home).read()
        champion = standing.champion_for(run.recipe())
        verdict = standing_verdict(run, champion)
        if verdict is None and champion == run:
            raise GateError(f"{run.name} is the champion, and its verdict in gates/ is gone. Restore it.")
        if verdict and verdict.is_provisional and champion != run and run.has_weights:
            verdict = None
        reused = verdict is not None
        if verdict is None:
            verdict = _judge(current, champion, standing.tombstones, executor, hub)
            store_verdict(run, contest_key(run, champion), verdict)
        current.log(f"{verdict}{' (reused)' * reused}")
        taint = standing.taint(run)
        objections = _review(current, champion, verdict, taint)

    rows = [(f.what, f.difference or "", f.result, f.reason) for f in verdict.findings]
    metadata: Metadata = {
        "verdict": verdict.word,
        "champion": verdict.champion or "the base model",
        "findings": table(["compared", "champion → challenger", "result", "why"], rows),
        "prompts left out as seen": verdict.prompts_excluded,
        "seconds to judge": verdict.seconds,
        "reused": reused,
    }
    if objections is not None:
        metadata["review"] = "; ".join(objections) or "approved"
    selected = {key.name for key in context.selected_asset_check_keys}
    results = [
        AssetCheckResult(check_name=name, passed=passed, description=text, severity=AssetCheckSeverity.WARN)
        for name, passed, text in _checks(verdict, taint, objections)
        if name in selected
    ]
    version = DataVersion(digest_json(verdict.model_dump(mode="json")))
    return MaterializeResult(data_version=version, metadata=metadata, check_results=results)
