"""Gets a verdict against today's champion, from `gates/` or by comparing, and turns each rule into a check."""

from collections.abc import Iterator
from pathlib import Path

from mindxtrain_assets.core.errors import GateError, InputError, MismatchError
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.metrics.glossary import explained
from mindxtrain_assets.metrics.own_metrics import own_metrics
from mindxtrain_assets.pipeline.context import Context, Materialized
from mindxtrain_assets.pipeline.display import Metadata, table
from mindxtrain_assets.pipeline.parentage import check_base, held_out_of
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.stage import CheckResult
from mindxtrain_assets.pipeline.ui_words import in_ui_words
from mindxtrain_assets.provenance.record import CacheKey
from mindxtrain_assets.stages.gate.sets import general_text
from mindxtrain_assets.stages.gate.tasks import check_names
from mindxtrain_assets.stages.gate.verdict import CHECKS, NO_FORGOTTEN_ROW, UNLOADABLE, Finding, Verdict, about_taint
from mindxtrain_assets.stages.gate.verdicts import contest_key, standing_verdict, store_verdict


class Pairing(Frozen):
    """The run folders that the comparison reads."""

    challenger: Path
    champion: tuple[Path, Path] | None
    """Its run folder, and that of its base model."""
    held_out_of: list[Path]
    tombstones: list[str]


def preflight(context: Context) -> None:
    general_text(context.recipe.eval.regression)
    check_names(context.recipe.gate, own_metrics(context.recipe.eval, context.run.home / "cache"))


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


def _compare(context: Context, champion: RunFolder | None, tombstones: set[str]) -> Verdict:
    run, stage = context.run, context.stage
    if champion:
        champion.verified()
        try:
            check_base(champion, context.recipe.model)
        except (InputError, MismatchError):
            return _uncompared(run, champion)
    for each in filter(None, (run, champion)):
        if not each.has_weights:
            raise InputError(f"gc has freed the weights of {each.name}, so it cannot be compared.")
    pairing = Pairing(
        challenger=run.path,
        champion=(champion.path, context.base_folder(champion)) if champion else None,
        held_out_of=held_out_of(run, champion),
        tombstones=sorted(tombstones),
    )
    key = CacheKey(asset=stage.name, stage_version=stage.version, settings={}, inputs={}, external_digests={})
    with run.workspace() as work:
        judged = context.execute(key, work, pairing).summary
    return Verdict(**{name: value for name, value in judged.items() if name in Verdict.model_fields})


def _review(context: Context, champion: RunFolder | None, verdict: Verdict, taint: list[str]) -> list[str] | None:
    """The objections, or None where no review is asked for."""
    run = context.run
    if not context.recipe.gate.is_reviewed or champion == run:
        return None
    if verdict.reasons or taint or not run.has_weights:
        return ["no review is held unless it may be promoted on its measurements"]
    objections = context.review(run, verdict, contest_key(run, champion), context.log)
    context.log(f"review: {'; '.join(objections) or 'approved'}")
    return objections


def _checks(verdict: Verdict, taint: list[str], objections: list[str] | None) -> Iterator[tuple[str, CheckResult]]:
    yield "verdict_is_better", (not verdict.reasons, "; ".join([str(verdict), *verdict.reasons]))
    yield NO_FORGOTTEN_ROW, (not taint, about_taint(taint))
    if objections is not None:
        yield "review_approves", (not objections, "; ".join(objections) or "approved")
    for name in CHECKS:
        findings = [finding for finding in verdict.findings if finding.check == name]
        if name == "floors_are_met" and not findings:
            continue
        passed = bool(findings) and not any(finding.blocks for finding in findings)
        yield name, (passed, "; ".join(map(str, findings)) or "not measured")


def judge(context: Context) -> Materialized:
    run = context.run
    run.verified()
    registry = Registry(run.home).read()
    champion = registry.champion_for(context.recipe)
    verdict = standing_verdict(run, champion)
    if verdict is None and champion == run:
        raise GateError(f"{run.name} is the champion, and its verdict in gates/ is gone. Restore it.")
    if verdict and verdict.is_provisional and champion != run and run.has_weights:
        verdict = None
    reused = verdict is not None
    if verdict is None:
        verdict = _compare(context, champion, registry.tombstones)
        store_verdict(run, contest_key(run, champion), verdict)
    context.log(f"{verdict} (reused)" if reused else str(verdict))
    taint = registry.taint(run)
    objections = _review(context, champion, verdict, taint)

    rows = [(f.what, f.difference or "", f.result, f.reason) for f in verdict.findings]
    metadata: Metadata = {
        "verdict": verdict.word,
        "champion": verdict.champion or "the base model",
        "what follows": "It is the champion." if champion == run else in_ui_words(verdict.consequence),
        "findings": table(["compared", "champion → challenger", "result", "why"], rows),
        "what the figures mean": table(*explained(finding.what for finding in verdict.findings)),
        "prompts left out as seen": verdict.prompts_excluded,
        "seconds to judge": verdict.seconds,
    }
    if objections is not None:
        metadata["review"] = "; ".join(objections) or "approved"
    digest = digest_json(verdict.model_dump(mode="json"))
    return Materialized(digest, reused, metadata, dict(_checks(verdict, taint, objections)))
