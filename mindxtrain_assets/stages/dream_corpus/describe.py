"""What the UI shows of a corpus."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.packs import stored_lines
from mindxtrain_assets.data.rows import LEDGER
from mindxtrain_assets.pipeline.display import Metadata, Page, table
from mindxtrain_assets.pipeline.row_display import ROUTINE, show_funnel, show_set_aside
from mindxtrain_assets.pipeline.stage import Stored
from mindxtrain_assets.stages.dream_corpus.profile import PROFILE

SHOWN_DAYS, SHOWN_AGENTS = 10, 200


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


def _unusual(ledger: Path, summary: Metadata) -> Iterator[Metadata]:
    """The lines that may be shown as set aside. The others are nearly all, and are not parsed."""
    marks = [f'"fate":"{cause}"'.encode() for cause in summary["funnel"]["set_aside"] if cause not in ROUTINE]
    return (json.loads(line) for line in (stored_lines(ledger) if marks else ()) if any(mark in line for mark in marks))


def describe(stored: Stored) -> Metadata:
    path, summary = stored.path, stored.summary
    splits = [(split, counts["rows"], counts["prompts"]) for split, counts in summary["splits"].items()]
    return (
        show_funnel(summary)
        | show_set_aside(_unusual(path / LEDGER, summary), "fate")
        | (_profile(read_json(path / PROFILE)) if (path / PROFILE).exists() else {})
        | {
            "splits": table(["split", "rows", "prompts"], splits),
            "trained by agent": table(["agent", "rows"], islice(summary["trained_by_agent"].items(), SHOWN_AGENTS)),
            "sample rows": Page("rows"),
        }
    )
