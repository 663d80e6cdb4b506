"""Tells the rows that a source has corrected or struck out from those that only rotated away. It reads no text."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.collector import collector_paused
from mindxtrain_assets.data.parsed import former_ids_in, read_facts
from mindxtrain_assets.data.sources import written_at

Facts = dict[str, Any]


def listed_rows(snapshot: Path) -> list[Facts]:
    return [facts for facts in read_facts(snapshot) if facts["prompt_id"]]


def ids_in_source(rows: Iterable[Facts]) -> set[str]:
    """The ids of the rows that were not carried over, with those that earlier releases gave them."""
    own = (facts for facts in rows if "carried" not in facts)
    return {row_id for facts in own for row_id in (facts["row_id"], *former_ids_in(facts)) if row_id}


def _place(facts: Facts) -> tuple[str, int]:
    return facts.get("carried") or facts["file"], facts["line"]


def _question(facts: Facts) -> tuple[str, str | None]:
    """What a row asks. It includes the kind, as a preference pair does not correct a plain answer."""
    return facts["prompt_id"], facts.get("kind")


@collector_paused()
def replaced_rows(snapshots: Iterable[Path]) -> set[str]:
    """Of the rows in these snapshots, oldest first, those that a later one replaced.

    A row is replaced when it has left the source, and either its file was edited, as another row is still on its old
    line, or its prompt is answered otherwise. Dreams answer a prompt anew in each cycle, so the second does not count
    for a dated file that has left whole.
    """
    known: dict[str, Facts] = {}
    replaced: set[str] = set()
    for snapshot in snapshots:
        listed = listed_rows(snapshot)
        rows = [facts for facts in listed if "carried" not in facts]
        present, files, asked = ids_in_source(rows), {facts["file"] for facts in rows}, set(map(_question, rows))
        kept = {row["file"] for row in rows if row["row_id"] in known and _place(known[row["row_id"]]) == _place(row)}
        for row_id in known.keys() - present:
            file = _place(old := known[row_id])[0]
            has_rotated = written_at(file) and file not in files
            if file in kept or (_question(old) in asked and not has_rotated):
                replaced.add(row_id)
        replaced -= present
        known |= {facts["row_id"]: facts for facts in listed}
    return replaced
