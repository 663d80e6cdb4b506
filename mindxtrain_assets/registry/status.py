"""The champion, the ledger's health and every generation's state."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from mindxtrain_assets.core.errors import GateError, MindxtrainError
from mindxtrain_assets.core.text import figure
from mindxtrain_assets.pipeline.parentage import check_local_base
from mindxtrain_assets.pipeline.pins import BaseIsGone
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.provenance.ancestry import FROM_THE_BASE, Learned
from mindxtrain_assets.registry.departed import count_departed
from mindxtrain_assets.registry.integrity import alteration_of
from mindxtrain_assets.stages.gate.verdicts import last_verdict


def state_of(registry: Registry, run: RunFolder, champions: Collection[str | None], taint: list[str]) -> str:
    if taint:
        return "tainted"
    if run.name in champions:
        return "champion"
    if not run.is_sealed:
        return "unfinished"
    if any(
        e.kind == "canary" and e.generation == run.name and registry.canary(e.details["project"]) == e
        for e in registry.entries
    ):
        return "canary"
    own = [e for e in registry.entries if e.kind == "promotion" and e.generation == run.name and registry.promoted(e)]
    if any(entry in registry.line for entry in own):
        return "former champion"
    is_withdrawn = any(e.kind == "withdrawal" and e.generation == run.name for e in registry.entries)
    return "rolled back" if own else "withdrawn" if is_withdrawn else "not promoted"


def champion_names(registry: Registry) -> dict[str, str | None]:
    return {project: run.name if run else None for project, run in registry.champions().items()}


class RowCounts(NamedTuple):
    """Both are None until it has trained."""

    new_rows: int | None
    rows_learned: int | None


def count_rows(learned: Learned) -> RowCounts:
    inherited = learned.inherited_ids
    new_rows = len(set(learned.trained).difference(inherited))
    return RowCounts(new_rows, len(inherited) + new_rows) if learned.trained else RowCounts(None, None)


def describe(registry: Registry, run: RunFolder, champions: Collection[str | None]) -> dict[str, Any]:
    return {"name": run.name, "project": run.recipe().meta.project} | describe_lineage(
        registry, run, champions, count_rows(run.learned())
    )


def describe_lineage(
    registry: Registry, run: RunFolder, champions: Collection[str | None], counts: RowCounts
) -> dict[str, Any]:
    """All that needs no recipe, which is slow to load."""
    taint, verdict = registry.taint(run), last_verdict(run)
    start = run.require("parent").summary["starts_from"] if run.record("parent") else FROM_THE_BASE
    evaluated = run.record("eval_report")
    promotions = [entry for entry in registry.entries if entry.kind == "promotion" and entry.generation == run.name]
    return {
        "name": run.name,
        "state": state_of(registry, run, champions, taint),
        "created_at": run.require("recipe").created_at,
        "parent": None if start == FROM_THE_BASE else start,
        **counts._asdict(),
        "holdout_loss": evaluated and evaluated.summary["scores"]["new"].get("holdout_loss/answer_loss"),
        "verdict": verdict and verdict.word,
        "compared_with": verdict and verdict.champion,
        "reasons": verdict.reasons if verdict else [],
        "forced": bool(promotions and promotions[-1].details["forced"]),
        "tombstoned_rows": taint,
        "has_weights": run.has_weights,
    }


def status(home: Path) -> dict[str, Any]:
    """Damage is reported beside whatever can still be said."""
    registry, problems, is_intact = Registry(home), [], True
    champions: dict[str, str | None] = {}
    departed: dict[str, int | None] = {}
    notes = []
    try:
        registry.read()
    except GateError as error:
        problems.append(str(error))
        is_intact = False
    for project in registry.projects() if is_intact else ():
        try:
            champion = registry.champion(project)
            champions[project] = champion.name if champion else None
            if champion:
                departed[champion.name], note = count_departed(champion)
                notes += [note] if note else []
                check_local_base(champion)
        except BaseIsGone as error:  # As on an auditor's machine.
            notes.append(str(error))
        except MindxtrainError as error:
            problems.append(str(error))
    generations = []
    for run in generations_in(home):
        try:
            facts = describe(registry, run, champions.values())
            fault = alteration_of(run) if run.is_sealed else None
            generations.append(facts | ({"state": "altered"} if fault else {}))
            problems += [fault] if fault else []
        except MindxtrainError as error:
            generations.append({"name": run.name, "state": "damaged"})
            problems.append(str(error))
    return {
        "champion": next(iter(champions.values()), None),
        "champions": champions,
        "departed_rows": departed,
        "ledger": {"intact": is_intact, "entries": len(registry.entries)},
        "tombstones": sorted(registry.tombstones),
        "generations": generations,
        "served": [
            {"generation": entry.generation} | {key: entry.details[key] for key in ("place", "model", "url")}
            for entry in registry.served.values()
        ],
        "notes": notes,
        "problems": problems,
    }


def champions_in_words(facts: dict[str, Any]) -> str:
    names = {project: name or "the base model" for project, name in facts["champions"].items()}
    if len(names) > 1:
        return ", ".join(f"{name} ({project})" for project, name in names.items())
    return next(iter(names.values()), "unknown" if facts["problems"] else "the base model")


def status_table(facts: dict[str, Any]) -> list[list[str]]:
    """A header, then one row for each generation."""

    def row(each: dict[str, Any]) -> list[str]:
        marks = [each["state"], "forced"] if each.get("forced") else [each["state"]]
        marks += ["freed"] if each.get("rows_learned") and not each["has_weights"] else []
        rows = [str(each.get(key)) if each.get(key) is not None else "-" for key in ("new_rows", "rows_learned")]
        loss = figure(each.get("holdout_loss"))
        return [each["name"], ", ".join(marks), each.get("parent") or "-", *rows, loss, each.get("verdict") or "-"]

    header = ["generation", "state", "parent", "new rows", "rows learned", "hold-out loss", "verdict"]
    table, projects = [header, *map(row, facts["generations"])], [each.get("project") for each in facts["generations"]]
    if len(set(filter(None, projects))) < 2:
        return table
    return [[*cells, project or "-"] for cells, project in zip(table, ["project", *projects], strict=True)]
