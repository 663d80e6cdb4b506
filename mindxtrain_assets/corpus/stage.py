"""The `dream_corpus` stage: joins the text of each row to the split that dbt gave it."""

from collections import Counter, defaultdict

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_jsonl, write_json, write_jsonl
from mindxtrain_assets.corpus.conversation import corpus_hash
from mindxtrain_assets.corpus.funnel import Funnel, examples, is_too_many
from mindxtrain_assets.corpus.rows import Side
from mindxtrain_assets.corpus.snapshot import CONVERSATIONS
from mindxtrain_assets.lineage.job import Job, Outcome

INDEX, LEDGER = "index.json", "ledger.jsonl"
SIDES: dict[Side, tuple[str, ...]] = {
    "train": ("train",),
    "holdout": ("holdout", "newest"),
    "inherited": ("inherited",),
}
_COUNTED_APART = ("train", "holdout", "newest", "duplicate")


def run(job: Job) -> Outcome:
    import pyarrow.parquet as pq

    tables = job.input("corpus_tables")
    ledger = pq.read_table(tables / "row_ledger.parquet").drop_columns("position").to_pylist()
    rows = {row["row_id"]: row for row in pq.read_table(tables / "corpus_rows.parquet").to_pylist()}
    fates = Counter(entry["fate"] for entry in ledger)
    funnel = Funnel(
        read=len(ledger),
        trained=fates["train"],
        held_out=fates["holdout"] + fates["newest"],
        duplicate=fates["duplicate"],
        set_aside={cause: count for cause, count in sorted(fates.items()) if cause not in _COUNTED_APART},
    )
    if is_too_many(fates["unreadable"], funnel.read, job.recipe.data.max_set_aside):
        bad = [entry for entry in ledger if entry["fate"] == "unreadable"]
        raise InputError(
            f"{len(bad)} of {funnel.read} rows are unreadable:{examples(bad)}\n"
            f"Mend them, or raise data.max_set_aside (now {job.recipe.data.max_set_aside})."
        )
    if not funnel.trained and fates["inherited"]:
        raise InputError(
            f"The champion has learned every training row: {funnel}. Add dreams, or set incremental.start=base."
        )
    if not funnel.trained:
        raise InputError(
            f"No row is left to train on: {funnel}. Add rows, or set data.holdout.share=0, "
            "data.eval_split=null and data.holdout.newest_cycle=false."
        )

    sources = defaultdict(list)
    for entry in ledger:
        sources[entry["row_id"]].append({"file": entry["file"], "line": entry["line"]})
    for identifier, row in rows.items():
        row.update(first_seen=row["first_seen"] and row["first_seen"].isoformat(), sources=sources[identifier])
    job.output.mkdir()
    write_jsonl(job.output / LEDGER, ledger)
    for side, splits in SIDES.items():
        texts = read_jsonl(job.input("dream_snapshot") / CONVERSATIONS)
        joined = (rows[text["row_id"]] | text for text in texts if text["row_id"] in rows)
        write_jsonl(job.output / f"{side}.jsonl", (row for row in joined if row["split"] in splits))

    prompts = Counter(split for split, _ in {(row["split"], row["prompt_id"]) for row in rows.values()})
    agents = Counter(row["agent"] for row in rows.values() if row["split"] == "train")
    summary = {
        "funnel": funnel.model_dump(),
        "corpus_hash": corpus_hash(filter(None, sources)),
        "replayed": sum(row["is_learned"] for row in rows.values() if row["split"] == "train"),
        "splits": {split: {"rows": fates[split], "prompts": prompts[split]} for split in sorted(prompts)},
        "trained_by_agent": dict(sorted(agents.items())),
    }
    write_json(job.output / INDEX, {"schema_version": "1"} | summary)
    notes = [] if funnel.held_out else ["No prompt is held out, so the model's quality will not be measured."]
    return Outcome(summary, notes)
