"""With `data.fields.redact`, what is stored in place of each source file: its rows, redacted, each on its own line."""

from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import replacing, to_json_line
from mindxtrain_assets.core.hashing import digest_file, digest_json
from mindxtrain_assets.data.parsed import REDACTED_COPIES
from mindxtrain_assets.data.reading.read import REDACTED, to_redacted
from mindxtrain_assets.data.reading.reader import VERSION, ending_of, read_rows
from mindxtrain_assets.data.sources import SourceFile, check_readable
from mindxtrain_assets.recipe.data import Fields


def redacted_copy(file: SourceFile, fields: Fields, subjects: frozenset[str], cache: Path) -> SourceFile:
    """A row's other fields are left out, so it is marked here if it belongs to a forgotten subject."""
    check_readable(file.path)
    key = [VERSION, digest_file(file.path), ending_of(file.name), fields.model_dump(mode="json"), sorted(subjects)]
    if not (path := cache / REDACTED_COPIES / digest_json(key)).exists():
        with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as copy:
            written = 0
            for line, own in groupby(read_rows(file.path, file.name, fields), attrgetter("line")):
                reads = [read.with_subjects(subjects) for read in own]
                if stopping := next((read for read in reads if read.stops_run), None):
                    raise InputError(stopping.stop_message(file.name))
                copy.write("\n" * (line - written - 1) + to_json_line({REDACTED: list(map(to_redacted, reads))}))
                written = max(line, written + 1)
    return replace(file, path=path)
