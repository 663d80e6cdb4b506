"""Adds to a snapshot the rows that its generation takes over from earlier ones.

From there they go the way of every row: through curation and the split, into the receipt, and within a purge's reach.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.files import read_jsonl, to_json_line, write_jsonl
from mindxtrain_assets.core.row_lines import id_in
from mindxtrain_assets.data.conversation import Conversation, conversation_in, row_id
from mindxtrain_assets.data.corrections import ids_in_source, listed_rows, replaced_rows
from mindxtrain_assets.data.parsed import PARSED, ROWS, facts_of
from mindxtrain_assets.data.reading.read import Read
from mindxtrain_assets.data.transforms import Transforms
from mindxtrain_assets.pipeline.job import Job
from mindxtrain_assets.provenance.ancestry import Carry, read_parent, read_tombstones
from mindxtrain_assets.provenance.artifacts import PARENT, TOMBSTONES
from mindxtrain_assets.stages.dream_snapshot.fetch import SourceFiles

CARRIED = f"{PARSED}/carried.jsonl"


def _line(giver: str, row: dict[str, Any], transforms: Transforms) -> dict[str, Any]:
    """`carried` is the file that the row was first read from. It has no date, so that it belongs to no cycle.

    Only a row that no transform has changed yet goes through them, since its source is gone.
    """
    place, text = row["sources"][0], conversation_in(row)
    first = place["file"]
    if first.startswith("carried/") and first.count("/") > 1:
        giver, first = first.split("/", 2)[1:]
    name, read = f"carried/{giver}/{first}", Read(place["line"], text, row["row_id"])
    is_as_read = (stored_id := row_id(text)) == read.row_id
    read = transforms.apply(read, name) if is_as_read else replace(read, transformed_id=stored_id)
    return {
        "file": name,
        "carried": first,
        "agent": row["agent"],
        "written_at": None,
        "was_trained": row["split"] == "train",
        **facts_of(read),
        **(read.conversation or text),
    }


def _rows_in(path: Path, is_wanted: Callable[[str], bool]) -> Iterator[dict[str, Any]]:
    """Only those whose id is wanted are parsed."""
    return filter(None, read_jsonl(path, lambda line: is_wanted(id_in(line)) and json.loads(line)))


def _offered(carry: Carry, givers: dict[str, Path], settled: set[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those that are not `settled`. The learned rows come first, since an older hold-out may have one of them."""
    missing = set(carry.row_ids) - settled
    for name, run in givers.items() if missing else ():
        yield from ((name, row) for row in _rows_in(run / "corpus/train.jsonl", missing.__contains__))
    for name in filter(givers.__contains__, carry.held_out_of):
        rows = _rows_in(givers[name] / "corpus/holdout.jsonl", lambda row_id: row_id not in settled)
        yield from ((name, row) for row in rows if row["split"] == "holdout")


def _take_over(job: Job[SourceFiles], carry: Carry) -> list[str]:
    givers = job.external.carried_from
    present, tombstones = ids_in_source(listed_rows(job.output)), read_tombstones(job.input(TOMBSTONES)).row_ids
    offered = list(_offered(carry, givers, {*present, *tombstones}))
    if not offered and present.issuperset(carry.row_ids):
        return []  # Telling replaced rows from others takes every row of every giver.
    replaced = replaced_rows([*(run / "snapshot" for run in givers.values()), job.output])
    settled, lines = {*present, *tombstones, *replaced}, []
    transforms = Transforms(job.recipe.data.transforms)
    for giver, row in offered:
        if row["row_id"] not in settled:
            settled.add(row["row_id"])
            lines.append(_line(giver, row, transforms))
    if lines:
        write_jsonl(job.output / CARRIED, lines)
    dropped, lost = len(replaced.intersection(carry.row_ids)), len(set(carry.row_ids) - settled)
    counts = {
        "have left the source, and are carried over": len(lines),
        "are not carried over, as the source has replaced them": dropped,
        "cannot be carried over, as the generations that stored them are gone": lost,
    }
    return [f"{count} rows of earlier generations {what}." for what, count in counts.items() if count]


def carry_rows(job: Job[SourceFiles], position: int) -> list[str]:
    """Lists them after the source's `position` rows, and returns notes. `reproduce` gives those that were stored."""
    if (carry := read_parent(job.input(PARENT)).carry) is None:
        return []
    notes = []
    if (stored := job.external.carried) is None:
        notes = _take_over(job, carry)
    elif stored.exists():
        shutil.copyfile(stored, job.output / CARRIED)
    lines = read_jsonl(path) if (path := job.output / CARRIED).exists() else ()
    with (job.output / ROWS).open("a", encoding="utf-8") as rows:
        for number, line in enumerate(lines, position + 1):
            facts = {key: value for key, value in line.items() if key not in Conversation.__annotations__}
            rows.write(to_json_line(facts | {"position": number}))
    return notes
