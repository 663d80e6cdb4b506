"""The `dream_corpus` stage: joins the text of each row to the split that dbt gave it."""

from collections import Counter, defaultdict
from contextlib import ExitStack
from typing import Any, cast

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import to_json_line, write_json, write_jsonl
from mindxtrain_assets.data.conversation import corpus_hash
from mindxtrain_assets.data.funnel import BAD_ROWS, Funnel, examples, refusal
from mindxtrain_assets.data.parsed import read_conversations
from mindxtrain_assets.data.rows import INDEX, LEDGER, Row
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.artifacts import CORPUS_TABLES, DREAM_SNAPSHOT
from mindxtrain_assets.stages.dream_corpus.profile import PROFILE, Profile

SIDES = {"train": "train", "holdout": "holdout", "newest": "holdout", "inherited": "inherited"}
_COUNTED_APART = ("train", "holdout", "newest", "duplicate")


def _table(job: Job, name: str) -> list[dict[str, Any]]:
    import pyarrow.parquet as pq

    table = pq.read_table(job.input(CORPUS_TABLES) / f"{name}.parquet")
    return list(table.select([column for column in table.column_names if column != "position"]).to_pylist())


def _funnel(job: Job, ledger: list[dict[str, Any]], fates: Counter[str]) -> Funnel:
    funnel = Funnel(
        read=len(ledger),
        trained=fates["train"],
        held_out=fates["holdout"] + fates["newest"],
        duplicate=fates["duplicate"],
        set_aside={cause: count for cause, count in sorted(fates.items()) if cause not in _COUNTED_APART},
    )
    bad = [entry for entry in ledger if entry["fate"] in BAD_ROWS]
    if reason := refusal(bad, funnel.read, job.recipe.data.max_set_aside):
        raise InputError(reason)
    if not funnel.trained and fates["inherited"]:
        raise InputError(
            f"The champion has learned every training row: {funnel}. Add dreams, or set incremental.start=base."
        )
    if not funnel.trained and fates["unsuited"]:
        unsuited = examples([entry for entry in ledger if entry["fate"] == "unsuited"])
        raise InputError(f"No row suits the method:{unsuited}\nGive rows of its form, or change train.method.kind.")
    if not funnel.trained:
        raise InputError(
            f"No row is left to train on: {funnel}. Add rows, or set data.holdout.share=0, "
            "data.eval_split=null and data.holdout.newest_cycle=false."
        )
    return funnel


def _write_sides(job: Job, rows: dict[str, dict[str, Any]], sources: dict[str, list[tuple[str, int]]]) -> Profile:
    """Inherited rows go without their text, which would be a copy of most of the corpus in every generation."""
    profile = Profile()
    with ExitStack() as stack:
        files = {
            side: stack.enter_context((job.output / f"{side}.jsonl").open("w", encoding="utf-8", newline="\n"))
            for side in set(SIDES.values())
        }
        for row_id, text in read_conversations(job.input(DREAM_SNAPSHOT)):
            if (row := rows.get(row_id)) is None:
                continue
            row = row | {
                "first_seen": row["first_seen"] and row["first_seen"].isoformat(),
                "sources": [{"file": file, "line": line} for file, line in sources[row_id]],
            }
            profile.add(whole := cast(Row, {**row, **text}))
            if side := SIDES.get(row["split"]):
                files[side].write(to_json_line(row if side == "inherited" else whole))
    return profile


def run(job: Job) -> Outcome:
    ledger = _table(job, "row_ledger")
    fates = Counter(entry["fate"] for entry in ledger)
    funnel = _funnel(job, ledger, fates)
    job.output.mkdir()
    write_jsonl(job.output / LEDGER, ledger)
    sources = defaultdict(list)
    for entry in ledger:
        sources[entry["row_id"]].append((entry["file"], entry["line"]))
    del ledger

    rows = {row["row_id"]: row for row in _table(job, "corpus_rows")}
    write_json(job.output / PROFILE, _write_sides(job, rows, sources).result(funnel))
    prompts = Counter(split for split, _ in {(row["split"], row["prompt_id"]) for row in rows.values()})
    agents = Counter(row["agent"] for row in rows.values() if row["split"] == "train")
    summary = {
        "funnel": funnel.model_dump(),
        "corpus_hash": corpus_hash(filter(None, sources)),
        "replayed": sum(row["is_learned"] for row in rows.values() if row["split"] == "train"),
        "splits": {split: {"rows": fates[split], "prompts": prompts[split]} for split in sorted(prompts)},
        "trained_by_agent": dict(sorted(agents.items())),
    }
    write_json(job.output / INDEX, {"schema_version": "2"} | summary)
    notes = [] if funnel.held_out else ["No prompt is held out, so the model's quality will not be measured."]
    return Outcome(summary, notes)
