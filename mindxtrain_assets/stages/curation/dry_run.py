"""Reads files as a run would, without storing anything: what `dataset check` and `dataset show` share."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

from mindxtrain_assets.data.parsed import facts_of
from mindxtrain_assets.data.reading.read import Read
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.data.reading.subjects import subjects_among
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.data.sources import SourceFile, check_readable, written_at
from mindxtrain_assets.data.transforms import Transforms
from mindxtrain_assets.recipe.data import Data
from mindxtrain_assets.recipe.methods import Method
from mindxtrain_assets.stages.curation.rules import CONTINUED, Objection, filtered_out, objection_to

DUPLICATE = "duplicate"


@dataclass(frozen=True)
class Line:
    read: Read
    place: dict[str, Any]
    objection: Objection | None
    repeats: Collection[str] = ()

    @property
    def row(self) -> Row:
        return cast(Row, {"row_id": self.read.row_id, "sources": [self.place], **(self.read.conversation or {})})


def _lines(
    files: Iterable[SourceFile], data: Data, method: Method | None, tombstones: Collection[str]
) -> Iterator[Line]:
    transforms, subjects = Transforms(data.transforms), subjects_among(tombstones)
    first_at: dict[str | None, dict[str, Any]] = {}
    for file in files:
        check_readable(file.path)
        dated = {"written_at": when.isoformat() if (when := written_at(file.name)) else None}
        for read in read_rows(file.path, file.name, data.fields):
            read, place = transforms.apply(read, file.name), {"file": file.name, "line": read.line}
            if read.reason:
                yield Line(read, place, Objection(read.cause or "unreadable", read.reason))
                continue
            facts = dated | facts_of(read.with_subjects(subjects))
            objection = objection_to(facts, data, method, tombstones) or filtered_out(facts, data.filter)
            if not objection and (first := first_at.setdefault(read.transformed_id or read.row_id, place)) is not place:
                objection = Objection(DUPLICATE, "repeats {file}:{line}".format(**first))
            yield Line(read, place, objection, facts.get("repeats", ()))


def dry_run(
    files: Iterable[SourceFile], data: Data, method: Method | None, tombstones: Collection[str] = ()
) -> Iterator[Line]:
    """At the first logged call it reads all the files once more, to know which calls a later one repeats."""
    files, continued = list(files), None
    for line in _lines(files, data, method, tombstones):
        if line.read.metadata and continued is None:
            continued = {
                each for own in _lines(files, data, method, tombstones) if not own.objection for each in own.repeats
            }
        is_continued = continued and not line.objection and line.read.row_id in continued
        yield replace(line, objection=CONTINUED) if is_continued else line
