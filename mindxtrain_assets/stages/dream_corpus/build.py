"""The `dream_corpus` stage: joins the text of each row to the split that dbt gave it."""

from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from datetime import datetime
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.collector import collector_paused
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import to_json_line, write_json
from mindxtrain_assets.core.row_lines import TEXT
from mindxtrain_assets.data.conversation import corpus_hash
from mindxtrain_assets.data.funnel import BAD_ROWS, Funnel, examples, refusal
from mindxtrain_assets.data.rows import HELD_OUT, INDEX, LEDGER
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.artifacts import CORPUS_TABLES, DREAM_SNAPSHOT
from mindxtrain_assets.stages.dream_corpus.profile import PROFILE, Profile, measured_texts

SIDES = {"train": "train", "inherited": "inherited"} | dict.fromkeys(HELD_OUT, "holdout")
_COUNTED_APART = ("train", *HELD_OUT, "duplicate")


Columns = dict[str, list[Any]]


def _table(job: Job, name: str) -> Columns:
    """By columns, since a dict for each row would take most of the stage's time."""
    import pyarrow.parquet as pq

    table = pq.read_table(job.input(CORPUS_TABLES) / f"{name}.parquet")
    return {column: table[column].to_numpy().tolist() for column in table.column_names}


@lru_cache(maxsize=1 << 16)
def _json(value: str | datetime | None) -> str:
    """For names, dates and reasons, which many rows share."""
    return to_json_line(value.isoformat() if isinstance(value, datetime) else value)[:-1]


def _with_fate(ledger: Columns, fates: Collection[str]) -> list[dict[str, Any]]:
    numbers = (number for number, fate in enumerate(ledger["fate"]) if fate in fates)
    return [{name: column[number] for name, column in ledger.items()} for number in numbers]


def _funnel(job: Job, ledger: Columns, fates: Counter[str]) -> Funnel:
    funnel = Funnel(
        read=fates.total(),
        trained=fates["train"],
        held_out=sum(fates[split] for split in HELD_OUT),
        duplicate=fates["duplicate"],
        set_aside={cause: count for cause, count in sorted(fates.items()) if cause not in _COUNTED_APART},
    )
    bad = _with_fate(ledger, BAD_ROWS)
    if reason := refusal(bad, funnel.read, job.recipe.data.max_set_aside):
        raise InputError(reason)
    if not funnel.trained and fates["inherited"]:
        raise InputError(
            f"The champion has learned every training row: {funnel}. Add dreams, or set incremental.start=base."
        )
    if not funnel.trained and fates["unsuited"]:
        unsuited = examples(_with_fate(ledger, ["unsuited"]))
        raise InputError(f"No row suits the method:{unsuited}\nGive rows of its form, or change train.method.kind.")
    if not funnel.trained:
        raise InputError(
            f"No row is left to train on: {funnel}. Add rows, or set data.holdout.share=0, "
            "data.eval_split=null and data.holdout.newest_cycle=false."
        )
    return funnel


def _write_ledger(path: Path, ledger: Columns) -> dict[str, str]:
    """Returns the places of each row, as the items of a JSON list."""
    sources: dict[str, str] = {}
    repeats = defaultdict(list)
    with path.open("w", encoding="utf-8", newline="\n") as lines:
        columns = (ledger[name] for name in ("file", "line", "row_id", "fate", "reason"))
        for file, line, row_id, fate, reason in zip(*columns, strict=True):
            place, quoted = f'{{"file":{_json(file)},"line":{line}', f'"{row_id}"' if row_id else "null"
            lines.write(f'{place},"row_id":{quoted},"fate":{_json(fate)},"reason":{_json(reason)}}}\n')
            if row_id in sources:
                repeats[row_id].append(f",{place}}}")
            elif row_id:
                sources[row_id] = f"{place}}}"
    return sources | {row_id: sources[row_id] + "".join(places) for row_id, places in repeats.items()}


def _write_sides(job: Job, table: Columns, sources: dict[str, str]) -> Profile:
    """Text is copied as bytes. Inherited rows go without it, as each generation would copy most of the corpus."""
    columns = (table[name] for name in ("prompt_id", "split", "agent", "first_seen", "is_learned"))
    rows, profile = dict(zip(table["row_id"], zip(*columns, strict=True), strict=True)), Profile()
    with ExitStack() as stack:
        files = {
            side: stack.enter_context((job.output / f"{side}.jsonl").open("wb", buffering=1 << 20))
            for side in set(SIDES.values())
        }
        for row_id, text, measures in measured_texts(job.input(DREAM_SNAPSHOT), job.cache):
            if (row := rows.pop(row_id, None)) is None:
                continue
            prompt_id, split, agent, first_seen, is_learned = row
            profile.add(prompt_id, agent, first_seen, text, measures)
            if side := SIDES.get(split):
                ids = (
                    f'{{"row_id":"{row_id}","prompt_id":"{prompt_id}","split":"{split}","agent":{_json(agent)},'
                    f'"first_seen":{_json(first_seen)},"is_learned":{"true" if is_learned else "false"},'
                    f'"sources":[{sources[row_id]}]'
                )
                files[side].write(ids.encode() + (b"}\n" if side == "inherited" else TEXT + text))
    return profile


def _about_golden(fates: Counter[str]) -> list[str]:
    meanings = {
        "golden prompt": "rows of the source are not trained on, as eval.golden has their prompts.",
        "golden but learned": "rows of eval.golden are not scored, as the parent has trained on their prompts. "
        "To score them, set incremental.start=relearn once.",
    }
    return [f"{fates[fate]} {meaning}" for fate, meaning in meanings.items() if fates[fate]]


@collector_paused()
def run(job: Job) -> Outcome:
    ledger = _table(job, "row_ledger")
    fates = Counter(ledger["fate"])
    funnel = _funnel(job, ledger, fates)
    job.output.mkdir()
    sources = _write_ledger(job.output / LEDGER, ledger)
    del ledger

    rows = _table(job, "corpus_rows")
    write_json(job.output / PROFILE, _write_sides(job, rows, sources).result(funnel))
    prompts = Counter(split for split, _ in set(zip(rows["split"], rows["prompt_id"], strict=True)))
    is_trained = [split == "train" for split in rows["split"]]
    agents = Counter(compress(rows["agent"], is_trained))
    summary = {
        "funnel": funnel.model_dump(),
        "corpus_hash": corpus_hash(sources),
        "replayed": sum(compress(rows["is_learned"], is_trained)),
        "splits": {split: {"rows": fates[split], "prompts": prompts[split]} for split in sorted(prompts)},
        "trained_by_agent": dict(sorted(agents.items())),
    }
    write_json(job.output / INDEX, {"schema_version": "2"} | summary)
    notes = [] if funnel.held_out else ["No prompt is held out, so the model's quality will not be measured."]
    return Outcome(summary, notes + _about_golden(fates))
