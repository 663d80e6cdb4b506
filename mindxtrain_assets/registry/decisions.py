"""Promotion and rollback. Each checks its grounds again under the ledger's lock."""

from pathlib import Path
from typing import Any

from mindxtrain_assets.core.disk import draw_on_reserve
from mindxtrain_assets.core.errors import GateError, InputError
from mindxtrain_assets.core.text import some
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.signing.ledger import Entry, Ledger
from mindxtrain_assets.registry.reviews import objections
from mindxtrain_assets.stages.gate.verdicts import contest_key, verdicts_of
from mindxtrain_assets.stages.mei_score.listing import add_to_history


def check_eligible(registry: Registry, run: RunFolder) -> None:
    """What no flag overrides. Whatever promotes or publishes a generation calls it."""
    run.verified()
    if rows := registry.taint(run):
        raise GateError(
            f"{run.name} learned the forgotten row {some(rows)}, and can never be promoted or published. "
            "Make a new generation; it will start from the last clean champion."
        )
    if not run.has_weights:
        raise InputError(f"gc has freed the weights of {run.name}. Make a new generation.")


def _rollbacks_undone(registry: Registry, run: RunFolder, champion: RunFolder | None) -> list[str]:
    """The rolled-back generations that its weights would bring back. Those in the champion are back already."""
    brought = {run.name, *run.learned().inherited} - {*(champion.learned().inherited if champion else ())}
    return sorted(brought & registry.rolled_back())


def _start_trial(registry: Registry, run: RunFolder, reason: str, details: dict[str, Any]) -> Entry:
    """A trial that is under way goes on: to begin it again would give a worse model another chance."""
    if (running := registry.canary(details["project"])) and running.generation != run.name:
        raise GateError(
            f"{running.generation} is a canary already. Wait for it, or run `mindxtrain rollback --canary`."
        )
    return running or Ledger(run.home).append("canary", reason, generation=run.name, details=details)


def end_trial(home: Path, trial: Entry, is_better: bool, reason: str, evidence: dict[str, Any]) -> Entry | None:
    """Promotes or withdraws a canary. None if its trial has ended meanwhile."""
    ledger, run = Ledger(home), RunFolder(home, str(trial.generation))
    with ledger.locked():
        if (registry := Registry(home).read()).canary(trial.details["project"]) != trial:
            return None
        details = {key: value for key, value in trial.details.items() if key != "share"} | {"canary": evidence}
        if not is_better:
            return ledger.append("withdrawal", reason, generation=run.name, details=details)
        check_eligible(registry, run)
        entry = ledger.append("promotion", reason, generation=run.name, details=details)
        add_to_history(run, promoted=True)
    return entry


def promote(
    run: RunFolder, force: bool = False, reason: str = "", is_asked: bool = True, canary_share: float = 0
) -> Entry | None:
    """None if it is the champion already. Unless it `is_asked` for, it never undoes a rollback or a withdrawal.

    With a `canary_share` it must pass the same checks, and is then only put on trial.
    """
    ledger = Ledger(run.home)
    with ledger.locked():
        registry = Registry(run.home).read()
        check_eligible(registry, run)
        if (champion := registry.champion_for(run.recipe())) == run:
            return None
        if not is_asked and (undone := _rollbacks_undone(registry, run, champion)):
            raise GateError(
                f"{run.name} is not promoted by itself, as that would undo the rollback of {some(undone)}. "
                f"To promote it all the same, run `mindxtrain promote {run.name}`."
            )
        if not is_asked and any(e.kind == "withdrawal" and e.generation == run.name for e in registry.entries):
            raise GateError(
                f"{run.name} was withdrawn as a canary. To promote it, run `mindxtrain promote {run.name}`."
            )
        key = contest_key(run, champion)
        if (verdict := verdicts_of(run).get(key)) is None:
            raise GateError(f"{run.name} has no verdict against today's champion. Run `mindxtrain promote {run.name}`.")
        if verdict.reasons and not force:
            raise GateError("\n  ".join([f"{run.name} is not promoted. It is {verdict}:", *verdict.reasons]))
        if (raised := objections(registry, run, key)) and not force:
            raise GateError("\n  ".join([f"{run.name} is not promoted. It is {verdict}, but:", *raised]))
        details = {
            "project": run.recipe().meta.project,
            "manifest": run.manifest_digest,
            "previous": verdict.champion,
            "verdict": verdict.word,
            "contest": key,
            "forced": force,
            "overridden": verdict.reasons + raised,
        }
        if canary_share:
            return _start_trial(registry, run, reason, details | {"share": canary_share})
        entry = ledger.append("promotion", reason, generation=run.name, details=details)
        add_to_history(run, promoted=True)
    return entry


def _project_to_roll_back(registry: Registry, to: str | None, project: str | None) -> str:
    if not registry.line:
        raise InputError("No generation is promoted, so there is nothing to roll back.")
    if project and not registry.line_of(project):
        raise InputError(f"--project: {project} has promoted no generation. Choose from {some(registry.projects())}.")
    named = next((registry.project_of(entry) for entry in registry.line if entry.generation == to), None)
    return project or named or registry.only_project("Choose one with --project, or name a generation with --to.")


def rollback(home: Path, to: str | None = None, reason: str = "", project: str | None = None) -> Entry:
    """Undoes a project's last promotion, or all since `to`. The entry's generation is None for the base model."""
    draw_on_reserve(home)
    ledger = Ledger(home)
    with ledger.locked():
        registry = Registry(home).read()
        project = _project_to_roll_back(registry, to, project)
        fallbacks = registry.fallbacks(project)
        target = next((run for run in fallbacks if to in (None, run.name)), None)
        if to is not None and target is None:
            choices = f"Choose from {some([run.name for run in fallbacks])}" if fallbacks else "There is none"
            raise GateError(f"{to} is not an earlier champion that is clean and has its weights. {choices}.")
        if target:
            check_eligible(registry, target)
        line = [entry.generation for entry in registry.line_of(project)]
        undone = line[line.index(target.name) + 1 :] if target else line
        details = {"project": project, "previous": line[-1], "undone": undone}
        entry = ledger.append("rollback", reason, generation=target and target.name, details=details)
        if target:
            add_to_history(target, promoted=True)
    return entry
