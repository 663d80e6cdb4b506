"""Promotion and rollback. Each checks its grounds again under the ledger's lock."""

from pathlib import Path

from mindxtrain_assets.core.disk import draw_on_reserve
from mindxtrain_assets.core.errors import GateError, InputError
from mindxtrain_assets.core.text import some
from mindxtrain_assets.mei.history import Entry as Scored
from mindxtrain_assets.mei.history import History
from mindxtrain_assets.promotion.reviews import objections
from mindxtrain_assets.promotion.standing import Standing
from mindxtrain_assets.promotion.verdicts import contest_key, verdicts_of
from mindxtrain_assets.resources.run_folder import RunFolder
from mindxtrain_assets.signing.ledger import Entry, Ledger


def add_to_history(run: RunFolder, promoted: bool = False) -> None:
    record = run.require("mei_score")
    if record.summary["score"]:
        digest = record.cause.inputs["checkpoint"]
        measured = {key: record.summary[key] for key in ("score", "basis")}
        entry = Scored(run_id=run.name, model_id=run.name, model_sha256=digest, promoted=promoted, **measured)
        History(run.home).append(entry, once=not promoted)


def check_eligible(standing: Standing, run: RunFolder) -> None:
    """What no flag overrides. Whatever promotes or publishes a generation calls it."""
    run.verified()
    if rows := standing.taint(run):
        raise GateError(
            f"{run.name} learned the forgotten row {some(rows)}, and can never be promoted or published. "
            "Make a new generation; it will start from the last clean champion."
        )
    if not run.has_weights:
        raise InputError(f"gc has freed the weights of {run.name}. Make a new generation.")


def promote(run: RunFolder, force: bool = False, reason: str = "") -> Entry | None:
    """None if it is the champion already."""
    ledger = Ledger(run.home)
    with ledger.locked():
        standing = Standing(run.home).read()
        check_eligible(standing, run)
        if (champion := standing.champion()) == run:
            return None
        key = contest_key(run, champion)
        if (verdict := verdicts_of(run).get(key)) is None:
            raise GateError(f"{run.name} has no verdict against today's champion. Run `mindxtrain promote {run.name}`.")
        if verdict.reasons and not force:
            raise GateError("\n  ".join([f"{run.name} is not promoted. It is {verdict}:", *verdict.reasons]))
        if (raised := objections(standing, run, key)) and not force:
            raise GateError("\n  ".join([f"{run.name} is not promoted. It is {verdict}, but:", *raised]))
        details = {
            "manifest": run.manifest_digest,
            "previous": verdict.champion,
            "verdict": verdict.word,
            "contest": key,
            "forced": force,
            "overridden": verdict.reasons + raised,
        }
        entry = ledger.append("promotion", reason, generation=run.name, details=details)
        add_to_history(run, promoted=True)
    return entry


def rollback(home: Path, to: str | None = None, reason: str = "") -> Entry:
    """Undoes the last promotion, or all since `to`. The entry's generation is None for the base model."""
    draw_on_reserve(home)
    ledger = Ledger(home)
    with ledger.locked():
        standing = Standing(home).read()
        if not standing.line:
            raise InputError("No generation is promoted, so there is nothing to roll back.")
        fallbacks = standing.fallbacks()
        target = next((run for run in fallbacks if to in (None, run.name)), None)
        if to is not None and target is None:
            choices = f"Choose from {some([run.name for run in fallbacks])}" if fallbacks else "There is none"
            raise GateError(f"{to} is not an earlier champion that is clean and has its weights. {choices}.")
        if target:
            check_eligible(standing, target)
        details = {"previous": standing.line[-1].generation}
        entry = ledger.append("rollback", reason, generation=target and target.name, details=details)
        if target:
            add_to_history(target, promoted=True)
    return entry
