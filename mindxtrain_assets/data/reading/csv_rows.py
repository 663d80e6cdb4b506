"""CSV and TSV. The header decides the delimiter, so nothing is guessed from the rows."""

import ast
import csv
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, TextIO

from mindxtrain_assets.data.reading import limits
from mindxtrain_assets.data.reading.decoding import BAD_BYTES, OTHER_ENCODING, Overlong, bounded_lines
from mindxtrain_assets.data.reading.fields import as_options, suggest_fields
from mindxtrain_assets.data.reading.forms import EXPECTED, names_a_form
from mindxtrain_assets.data.reading.forms.row_reader import TURNS
from mindxtrain_assets.data.reading.keys import key_names, key_of
from mindxtrain_assets.data.reading.logs import names_a_log
from mindxtrain_assets.data.reading.messages import is_turns
from mindxtrain_assets.data.reading.read import Read, read_value
from mindxtrain_assets.recipe.data import Fields

HEADER_WITHIN = 20
_NULLS = frozenset({"NULL", "\\N", "NaN", "nan", "<NA>", "#N/A"})
_LISTS = (*TURNS, "tools", "history")
_SKIPPED = "\udcfe"
_LONGEST_LITERAL = 1_000_000


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    is_spaced: bool
    cells: list[str]

    @cached_property
    def names(self) -> list[str]:
        return list(map(key_of, self.cells))


def _readings(text: str, number: int, usual: str) -> Iterator[Header]:
    for delimiter in dict.fromkeys(usual + ",\t;|"):
        with suppress(csv.Error):
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            yield Header(number, delimiter, f"{delimiter} " in text, cells)


def find_header(head: str, usual: str, fields: Fields) -> Header | None:
    """A line of one word, such as `Text`, is a title where a header of several columns follows."""
    wanted = {
        key_of(name) for paths in fields.paths().values() for path in paths for name in (path, path.split(".")[0])
    }
    narrow = None
    for number, text in enumerate(head.split("\n")[:HEADER_WITHIN], 1):
        found = (
            each
            for each in _readings(text, number, usual)
            if names_a_form(each.names) or names_a_log(each.names) or wanted & {*each.names}
        )
        if header := max(found, key=lambda header: len(header.cells), default=None):
            if sum(map(bool, header.names)) > 1:
                return header
            narrow = narrow or header
    return narrow


def _literal(cell: str) -> Any:
    """JSON, or a list as pandas prints it."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(cell) if len(cell) <= _LONGEST_LITERAL else cell
    return cell


def _value(name: str, cell: str) -> Any:
    if name in _LISTS:
        return _literal(cell.strip())
    return turns if re.match(r"\s*\[\s*\{", cell) and is_turns(turns := _literal(cell.strip())) else cell


def _values(cells: list[str], names: list[str], text: str) -> dict[str, Any]:
    """`text` is the row as written, in which quotes make a word such as NULL mean itself."""
    empty = {"", *(word for word in _NULLS.intersection(cells) if f'"{word}"' not in text)}
    named = ((name or f"column_{at}", cell) for at, (name, cell) in enumerate(zip(names, cells, strict=False), 1))
    return {name: None if cell in empty else _value(name, cell) for name, cell in named if name != "column_1"}


def _has_swallowed_rows(lines: list[str], header: Header) -> bool:
    """Many programs write TSV without any quoting, so that a quote at the start of a cell is only text."""
    rows = [line.rstrip("\n").split("\t") for line in lines]
    return header.delimiter == "\t" and len(rows) > 1 and all(len(row) == len(header.cells) and row[0] for row in rows)


def _row(line: int, cells: list[str], lines: list[str], header: Header, fields: Fields) -> Read:
    names = header.names
    if any(_SKIPPED in cell for cell in cells) or sum(map(len, cells)) > limits.MAX_CHARACTERS:
        return Read(line, reason=limits.too_long())
    if any(BAD_BYTES in cell for cell in cells):
        return Read(line, reason=OTHER_ENCODING, stops_run=True)
    if _has_swallowed_rows(lines, header):
        reason = f"a quote opens here and closes on line {line + len(lines) - 1}, yet each line between is a whole row"
        return Read(line, reason=f"{reason}. Save the table as CSV or JSONL, which quote every quote", stops_run=True)
    if any(names[len(cells) :]) or any(cell.strip() for cell in cells[len(names) :]):
        return Read(
            line, reason=f"has {len(cells)} cells, and the header {len(names)}; quote cells that hold the delimiter"
        )
    if [key_of(cell) if len(cell) < 100 else cell for cell in cells] == names:
        return Read(line, reason="repeats the header")
    formerly = _values(cells, ["_".join(cell.replace("\ufeff", "").lower().split()) for cell in header.cells], "")
    read = read_value(line, values := _values(cells, names, "".join(lines)), fields, formerly)
    words = [cell for name, cell in zip(names, cells, strict=False) if cell and values.get(name, cell) is None]
    if words and "null or empty" in (read.reason or ""):
        return replace(read, reason=f'{read.reason}; a bare {words[0]} is an empty cell, and "{words[0]}" is the word')
    return read


def _rows(lines: Iterator[str | Overlong], header: Header, fields: Fields) -> Iterator[Read]:
    written: list[str] = []

    def text() -> Iterator[str]:
        # What stands in for a skipped line opens or closes a quoted cell where that line did.
        for line in lines:
            if isinstance(line, Overlong):
                line = f'{_SKIPPED}{header.delimiter}"\n' if line.quotes % 2 else f"{_SKIPPED}\n"
            written.append(line)
            yield line

    reader = csv.reader(text(), delimiter=header.delimiter, skipinitialspace=header.is_spaced, strict=True)
    while True:
        line = header.line + reader.line_num + 1
        before = csv.field_size_limit(2 * limits.MAX_CHARACTERS)
        written.clear()
        try:
            cells = next(reader, None)
        except csv.Error:
            reason = 'a quote is not closed, or not doubled; write "" for a quote within a quoted cell'
            if header.line + reader.line_num > line:
                yield Read(line, reason=f"{reason}; the rest of this file cannot be read", stops_run=True)
                return
            yield Read(line, reason=reason, raw="".join(written).rstrip("\n"))
            continue
        finally:
            csv.field_size_limit(before)
        if cells is None:
            return
        if any(cell.strip() for cell in cells):
            yield _row(line, cells, written, header, fields).of(cells)


def _without_a_header(head: str, fields: Fields) -> Read:
    names = max((each.names for each in _readings(head.lstrip().partition("\n")[0], 1, ",")), key=len, default=[])
    found = f"; the first line has {key_names(names)}" if key_names(names) else ""
    if fields.paths():
        return Read(1, reason=f"no header has a column of data.fields{found}. Check the names", stops_run=True)
    guess = suggest_fields(dict.fromkeys(names, ""))
    fix = f"Add or rename the header, or try {as_options(guess)}" if guess else "Add or rename the header"
    return Read(1, reason=f"no header names the columns {EXPECTED}{found}. {fix}", stops_run=True, suggested=guess)


def read_csv_rows(file: TextIO, head: str, header: Header | None, fields: Fields) -> Iterator[Read]:
    if header is None:
        yield _without_a_header(head, fields)
        return
    if twice := key_names({name: 1 for name in header.names if name and header.names.count(name) > 1}):
        yield Read(header.line, reason=f"the header has {twice} twice; keep one such column", stops_run=True)
        return
    lines = bounded_lines(file)
    for number, title in enumerate(islice(lines, header.line), 1):
        if number < header.line and not re.fullmatch(r'[\s,;|"]*|sep=.\s*', str(title)):
            yield Read(number, reason=f"stands above the header, which is on line {header.line}", raw=str(title))
    rows = _rows(lines, header, fields)
    yield next(rows, Read(header.line, reason="is a header, and no row follows it"))
    yield from rows
