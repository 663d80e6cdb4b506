"""Reads one source file. Its bytes decide the format; its name only tells a table from broken JSON."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

from mindxtrain_assets.data.bundles import Copy
from mindxtrain_assets.data.conversation import Message
from mindxtrain_assets.data.reading.csv_rows import find_header, read_csv_rows
from mindxtrain_assets.data.reading.decoding import as_text
from mindxtrain_assets.data.reading.forms.row_reader import as_context
from mindxtrain_assets.data.reading.json_rows import read_json_rows
from mindxtrain_assets.data.reading.parquet_rows import read_parquet_rows
from mindxtrain_assets.data.reading.read import Read, with_conversation
from mindxtrain_assets.recipe.data import NO_FIELDS, Fields

VERSION = 5
"""Raise it when the same bytes would give other rows."""
_JSON, _TABLES = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
ENDINGS = tuple(ending + packed for ending in (*_JSON, *_TABLES, ".parquet") for packed in ("", ".gz"))
_LACKS_ITS_BEGINNING = (
    "continues a response that is not above it in this file; export whole conversations, oldest first"
)
_GZIP = b"\x1f\x8b"
_OTHER_FORMATS = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a zip archive or a workbook; unpack it, or save it as CSV",
    (b"\x28\xb5\x2f\xfd", b"BZh9", b"\xfd7zXZ", _GZIP): "compressed, and not by one pass of gzip; unpack it",
    (b"ARROW1", b"\xff\xff\xff\xff"): "an Arrow file; save it as Parquet",
    (b"version https://git-lfs",): "a Git LFS pointer; run git lfs pull",
}


def ending_of(name: str) -> str:
    """All that the reader takes from a name."""
    name = name.lower().removesuffix(".gz")
    return next((ending for ending in (*_JSON, *_TABLES) if name.endswith(ending)), "")


def _rows(file: IO[bytes], ending: str, fields: Fields) -> Iterator[Read]:
    start = file.read(512)
    file.seek(0)
    if start.startswith(b"PAR1"):
        return read_parquet_rows(file, fields)
    if start[257:263] in (b"ustar\0", b"ustar "):
        return iter([Read(1, reason="is a tar archive; unpack it", stops_run=True)])
    for marks, what in _OTHER_FORMATS.items():
        if start.startswith(marks):
            return iter([Read(1, reason=f"is {what}", stops_run=True)])
    text = as_text(file, start[:4])
    head = text.read(1 << 16).lstrip("\ufeff")
    text.seek(0)
    if head.lstrip()[:1] not in ("", "{", "["):
        header = find_header(head, "\t" if ending == ".tsv" else ",", fields)
        if ending in _TABLES or (header and (header.line == 1 or not ending)):
            return read_csv_rows(text, head, header, fields)
    return read_json_rows(text, head, fields)


def _flat(reads: Iterable[Read]) -> Iterator[Read]:
    for read in reads:
        yield from _flat(read.parts) if read.parts else [read]


def _joined(reads: Iterable[Read]) -> Iterator[Read]:
    """Gives a call of the Responses API the turns of the response that it continues, but for its instructions."""
    earlier: dict[str, list[Message]] = {}
    for read in reads:
        if (call := read.call) and (own := read.conversation):
            if call.continues and call.continues not in earlier:
                read = replace(read, conversation=None, row_id=None, reason=_LACKS_ITS_BEGINNING)
            elif call.continues:
                system = [turn for turn in own["messages"][:1] if turn["role"] == "system"]
                turns = [*system, *as_context(earlier[call.continues]), *own["messages"][len(system) :]]
                read = with_conversation(read, {**own, "messages": turns})
            if call.response_id and read.conversation:
                earlier[call.response_id] = [turn for turn in read.conversation["messages"] if turn["role"] != "system"]
        yield read


def read_rows(path: Path | Copy, name: str = "", fields: Fields = NO_FIELDS) -> Iterator[Read]:
    """Gives each row of a file, or why it is none. `name` is that of the original, where `path` is a stored copy."""
    line = 0
    with path.open("rb") as raw:
        is_packed = raw.peek(2)[:2] == _GZIP
        try:
            file = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if is_packed else raw
            for row in _joined(_flat(_rows(file, ending_of(name or path.name), fields))):
                line = row.line
                yield row
        except (EOFError, gzip.BadGzipFile, zlib.error):
            yield Read(line + 1, reason="the gzip file is damaged or cut short", stops_run=True)
