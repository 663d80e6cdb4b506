"""What the UI shows of the rows: their funnel, their profile, and those that were set aside."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path

from dagster import MetadataValue

from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.data.funnel import Funnel
from mindxtrain_assets.data.rows import read_side
from mindxtrain_assets.graph.markdown import SHOWN_ROWS, Metadata, code, table
from mindxtrain_assets.model.encoding import shards
from mindxtrain_assets.stages.dream_corpus.build import LEDGER
from mindxtrain_assets.stages.dream_corpus.profile import PROFILE

SHOWN_DAYS, SHOWN_AGENTS = 10, 200
_ROUTINE = ("train", "holdout", "newest", "validation", "duplicate", "unsampled", "inherited")


def _funnel(summary: Metadata) -> Metadata:
    funnel = Funnel(**summary["funnel"])
    counts = {
        "read": funnel.read,
        "trained": funnel.trained,
        "held out": funnel.held_out,
        "duplicate": funnel.duplicate,
        "already learned": funnel.inherited,
    }
    counts |= {f"set aside: {cause}": count for cause, count in funnel.set_aside.items()}
    return {
        "rows": str(funnel),
        "row funnel": table(["rows", "count"], counts.items()),
        "dagster/partition_row_count": funnel.trained,
    }


def _set_aside(rows: Iterable[Metadata], cause: str) -> Metadata:
    """The first of each cause, so that a common one does not hide a rare one."""
    cells: dict[str, list[tuple[object, ...]]] = defaultdict(list)
    for row in rows:
        if row[cause] not in _ROUTINE and len(cells[row[cause]]) < SHOWN_ROWS:
            cells[row[cause]].append((row["file"], row["line"], row[cause], row["reason"]))
    return {"set aside": table(["file", "line", "cause", "reason"], chain(*cells.values()))} if cells else {}


def _profile(profile: Metadata) -> Metadata:
    counts, lengths = profile["rows_by_agent_and_day"], profile["lengths"]
    days = sorted({day for by_day in counts.values() for day in by_day})[-SHOWN_DAYS:]
    rows = [(agent, sum(by_day.values()), *(by_day.get(day, 0) for day in days)) for agent, by_day in counts.items()]
    names = {"prompt": "prompt characters", "answer": "answer characters", "row": "row characters", "turns": "turns"}
    figures = ("distinct_rows", "duplicate_share", "prompts", "prompts_with_conflicting_answers", "shared_prefix_ratio")
    return {name.replace("_", " "): profile[name] for name in figures} | {
        "rows by agent and day": table(["agent", "all days", *days], sorted(rows, key=lambda r: -r[1])[:SHOWN_AGENTS]),
        "lengths": table(["of", *lengths["row"]], [(names[name], *each.values()) for name, each in lengths.items()]),
        "kinds": table(["kind", "rows"], profile["kinds"].items()),
    }


def curation(path: Path, summary: Metadata) -> Metadata:
    return {"excluded by cause": table(["cause", "rows"], summary["causes"].items())} if summary["causes"] else {}


def corpus(path: Path, summary: Metadata) -> Metadata:
    samples = [
        code("\n\n".join([f"row {row['row_id']}", *(f"[{m['role']}]\n{m['content']}" for m in row["messages"])]))
        for row in islice(read_side(path, "train"), 3)
    ]
    splits = [(split, counts["rows"], counts["prompts"]) for split, counts in summary["splits"].items()]
    return (
        _funnel(summary)
        | _set_aside(read_jsonl(path / LEDGER), "fate")
        | (_profile(read_json(path / PROFILE)) if (path / PROFILE).exists() else {})
        | {
            "splits": table(["split", "rows", "prompts"], splits),
            "trained by agent": table(["agent", "rows"], islice(summary["trained_by_agent"].items(), SHOWN_AGENTS)),
            "sample rows": MetadataValue.md("\n\n".join(samples)),
        }
    )


def packed_shards(path: Path, summary: Metadata) -> Metadata:
    saving = {"tokens per tree token": round(summary["tokens"] / summary["tree_tokens"], 2)}
    return _funnel(summary) | _set_aside(read_json(path / shards.INDEX)["set_aside"], "cause") | saving
