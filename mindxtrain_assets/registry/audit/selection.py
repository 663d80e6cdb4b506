"""What a request to forget would take: the rows that it names, that hold a text, or that belong to a subject."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.data.reading.subjects import subject_id, subjects_among
from mindxtrain_assets.pipeline.run_folder import find_generation, generations_in
from mindxtrain_assets.registry.audit.search import (
    Find,
    Source,
    full_id,
    in_source,
    pattern_for,
    search,
    stored_sources,
)
from mindxtrain_assets.registry.audit.source_files import files_on_disk, listing_of
from mindxtrain_assets.registry.audit.trace import trace
from mindxtrain_assets.registry.departed import departed_rows


@dataclass(frozen=True)
class Selection:
    rows: list[dict[str, Any]]
    """As `trace` gives them. Those that were found have an `excerpt`."""
    subjects: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """Source files that were read once, and are now neither stored nor on disk, so their fields are unknown."""

    @property
    def ids(self) -> list[str]:
        return [*(row["row_id"] for row in self.rows), *self.subjects]

    @property
    def digest(self) -> str:
        return digest_json(sorted(self.ids))

    @property
    def tainted(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row["generations"]))

    def __str__(self) -> str:
        later = ", and every later row of the subject" if self.subjects else ""
        models = ", ".join(self.tainted)
        lost = f"These generations learned some, and can then never be served: {models}." if models else ""
        return f"This takes {len(self.rows)} rows{later}. {lost or 'No generation has learned any.'}"


def _of_subjects(source: Source, subjects: frozenset[str]) -> Iterator[tuple[str, Find]]:
    for read in read_rows(*source):
        if subjects_among(read.with_subjects(subjects).ids):
            said = read.conversation["messages"][-1]["content"] if read.conversation else read.text or ""
            find = {"excerpt": one_line(redact(said), 120), "sources": [{"file": source[1], "line": read.line}]}
            yield str(read.row_id or read.text_id), find


def _unchecked(home: Path, checked: set[str]) -> list[str]:
    names: set[str] = set()
    for run in generations_in(home):
        with suppress(InputError, MismatchError):
            names.update(file["file"] for file in listing_of(run)["files"] if file["blake3"] not in checked)
    return sorted(names)


def select(
    home: Path,
    row_ids: Sequence[str] = (),
    texts: Sequence[str] = (),
    subjects: Sequence[str] = (),
    departed: str | None = None,
) -> Selection:
    """A text or subject is also sought in the source files that no generation has stored yet."""
    found: dict[str, Find] = {full_id(home, each): {} for each in row_ids}
    found |= {row_id: {} for row_id in (departed_rows(find_generation(home, departed)) if departed else ())}
    wanted, patterns = frozenset(map(subject_id, subjects)), list(map(pattern_for, texts))
    stored = list(stored_sources(home)) if wanted or patterns else []
    digests = {copy.name for copy, _, _ in stored}
    unstored = [
        source for source in (files_on_disk(home) if wanted or patterns else ()) if source[0].name not in digests
    ]
    for text, pattern in zip(texts, patterns, strict=True):
        found |= {row_id: find for source in unstored for row_id, find in in_source(source, pattern, set())}
        found |= {row["row_id"]: row for row in search(home, text)}
    for source in stored + unstored if wanted else ():
        found |= _of_subjects(source, wanted)
    rows = [
        found[row["row_id"]] | row | {"sources": row["sources"] or found[row["row_id"]].get("sources", [])}
        for row in trace(home, found)
        if not (row["purged"] and found[row["row_id"]])
    ]
    unchecked = _unchecked(home, digests | {copy.name for copy, _, _ in unstored}) if wanted else []
    return Selection(rows, sorted(wanted), unchecked)
