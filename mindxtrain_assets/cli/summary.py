"""What `run` prints at its end."""

import os
import shlex
from pathlib import Path
from typing import Any

from mindxtrain_assets.cli.generations import check_inputs
from mindxtrain_assets.cli.output import columns
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.core.home import home, shown
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line, printable
from mindxtrain_assets.data.funnel import Funnel
from mindxtrain_assets.metrics import report
from mindxtrain_assets.metrics.mei.formula import Basis, Score, describe
from mindxtrain_assets.pipeline.executor import CLUSTER_VARIABLE
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.artifacts import MANIFEST
from mindxtrain_assets.recipe.applicability import idle_keys
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.registry.departed import about_departed, count_departed
from mindxtrain_assets.registry.reviews import objections
from mindxtrain_assets.resources.cluster.pods import check_shared, planned_pods
from mindxtrain_assets.resources.cluster.settings import read_cluster
from mindxtrain_assets.stages.catalog import stages_of
from mindxtrain_assets.stages.gate.verdict import Verdict
from mindxtrain_assets.stages.gate.verdicts import contest_key, last_verdict, standing_verdict


def dry_run(recipe: Recipe, cluster_file: Path | None) -> dict[str, Any]:
    from mindxtrain_assets.pipeline.readiness import check_trains_here

    given, notes = cluster_file or os.environ.get(CLUSTER_VARIABLE), idle_keys(recipe)
    cluster = read_cluster(Path(given).expanduser()) if given else None
    try:
        check_inputs(recipe)
        check_shared(cluster, recipe, home()) if cluster else check_trains_here(recipe)
    except InputError as error:
        notes.append(f"A real run would stop here: {error}")
    return {
        "generation": recipe.meta.run_name,
        "recipe": recipe.model_dump(mode="json"),
        "executor": "kubernetes" if cluster else "local",
        "pods": planned_pods(cluster, recipe, home(), stages_of(recipe).values()) if cluster else [],
        "notes": notes,
    }


def _sample(run: RunFolder) -> dict[str, str] | None:
    first = next(read_jsonl(run.of("eval_report") / report.SAMPLES), None)
    if first is None:
        return None
    texts = {"prompt": first["messages"][-1]["content"], "reference": first["references"][0]}
    return {key: redact(text) for key, text in (texts | {who: first[who]["text"] for who in ("base", "new")}).items()}


def _judgement(run: RunFolder) -> tuple[Verdict | None, list[str]]:
    """With the review's objections. Another run may have changed the champion since the gate judged."""
    registry = Registry(run.home).read()
    champion = registry.champion_for(run.recipe())
    verdict = standing_verdict(run, champion) or last_verdict(run)
    if not verdict or verdict.reasons or champion == run:
        return verdict, []
    return verdict, objections(registry, run, contest_key(run, champion))


def collect(run: RunFolder, reused: dict[str, bool]) -> dict[str, Any]:
    records = {name: record for name in reused if (record := run.record(name))}
    summaries = {name: record.summary for name, record in records.items()}
    counted = summaries.get("packed_shards") or summaries.get("dream_corpus") or {}
    verdict, raised = _judgement(run) if "gate" in reused else (None, [])
    departed = count_departed(run, as_read=True)[0] if "checkpoint" in records else None
    return {
        "generation": run.name,
        "directory": shown(run.path),
        "manifest": shown(run.path / MANIFEST) if "manifest" in reused else None,
        "synthetic": summaries.get("dream_snapshot", {}).get("synthetic"),
        "rows": counted.get("funnel"),
        "departed_rows": departed,
        "eval": summaries.get("eval_report"),
        "quantized": summaries.get("quantized_model"),
        "mei": summaries.get("mei_score"),
        "sample": _sample(run) if "eval_report" in records else None,
        "starts_from": summaries.get("parent", {}).get("starts_from"),
        "gate": verdict and verdict.to_dict(),
        "objections": raised,
        "promoted": "release" in reused,
        "reused": reused,
        "digests": {name: record.digest for name, record in records.items()},
        "notes": [note for record in records.values() for note in record.notes],
    }


def render(facts: dict[str, Any]) -> str:
    reused = sum(facts["reused"].values())
    lines = [
        "",
        f"Generation {facts['generation']}: {len(facts['reused']) - reused} assets built, {reused} reused",
    ]
    if facts["starts_from"]:
        lines.append(f"Starts from: {facts['starts_from']}")
    if facts["rows"]:
        lines.append(f"{'Synthetic rows' if facts['synthetic'] else 'Rows'}: {Funnel(**facts['rows'])}")
    if facts["departed_rows"]:
        lines.append(about_departed(facts["generation"], facts["departed_rows"]))
    if (evaluated := facts["eval"]) and evaluated["scores"]["new"]:
        asked = f"On {evaluated['prompts']} of {evaluated['prompts_held_out']} held-out prompts"
        asked += f" and {golden} golden ones" if (golden := evaluated.get("golden_prompts")) else ""
        asked += ", with the new model's 95% intervals:" if "intervals" in evaluated else ":"
        lines += ["", asked, columns(report.table(evaluated, ("new",))), *report.about_baselines(evaluated)]
    if facts["sample"]:
        lines += ["", *(f"{key:<10} {one_line(text)}" for key, text in facts["sample"].items())]
    lines.append("")
    if (small := facts["quantized"]) and small["scheme"]:
        losses = f"{small['checkpoint_loss']:.3f} before, {small['quantized_loss']:.3f} after"
        lines.append(f"Quantized: {small['scheme']}, answer loss {losses}, on {small['compared_rows']} rows")
    if (mei := facts["mei"]) and mei["score"]:
        lines.append(describe(Score(**mei["score"]), Basis(**mei["basis"])))
    if gate := facts["gate"]:
        lines.append(f"Gate: {gate['verdict']} against {gate['champion'] or 'the base model'}")
        lines += [f"  {reason}" for reason in gate["reasons"] + facts["objections"]]
        if facts["promoted"]:
            lines.append("It is the champion.")
        elif not (gate["reasons"] or facts["objections"]):
            lines.append(f"Promote: mindxtrain promote {facts['generation']}")
        elif gate["reasons"]:
            lines.append(gate["consequence"])
    lines.append(f"Files: {facts['directory']}")
    if facts["manifest"]:
        lines.append(f"Verify: mindxtrain receipt {shlex.quote(facts['manifest'])}")
    return printable("\n".join(lines))
