"""CSV and TSV. The header decides the delimiter, so nothing is guessed from the rows."""

import ast
import csv
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, TextIO

from mindxtrain_assets.corpus.reading import limits
from mindxtrain_assets.corpus.reading.decoding import BAD_BYTES, NOT_TEXT, Overlong, bounded_lines
from mindxtrain_assets.corpus.reading.forms import EXPECTED, TURNS, names_a_form
from mindxtrain_assets.corpus.reading.messages import is_turns, key_names
from mindxtrain_assets.corpus.reading.read import Read, read_value

HEADER_WITHIN = 20
_NULLS = frozenset({"", "NULL", "\\N", "NaN", "nan", "<NA>", "#N/A"})
_LISTS = (*TURNS, "tools", "history")
_SKIPPED = "\udcfe"
_LONGEST_LITERAL = 1_000_000


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    is_spaced: bool
    names: list[str]


def _name(cell: str) -> str:
    return "_".join(cell.replace("\ufeff", "").lower().split())


def find_header(head: str, usual: str) -> Header | None:
    for number, text in enumerate(head.split("\n")[:HEADER_WITHIN], 1):
        found = []
        for delimiter in dict.fromkeys(usual + ",\t;|"):
            with suppress(csv.Error):
                names = [*map(_name, next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), []))]
                found += [Header(number, delimiter, f"{delimiter} " in text, names)] * names_a_form(names)
        if found:
            return max(found, key=lambda header: len(header.names))
    return None


def _literal(cell: str) -> Any:
    """JSON, or a list as pandas prints it."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(cell) if len(cell) <= _LONGEST_LITERAL else cell
    return cell


def _value(name: str, cell: str) -> Any:
    if cell in _NULLS:
        return None
    if name in _LISTS:
        return _literal(cell.strip())
    return turns if re.match(r"\s*\[\s*\{", cell) and is_turns(turns := _literal(cell.strip())) else cell


def _row(line: int, cells: list[str], names: list[str]) -> Read:
    if any(_SKIPPED in cell for cell in cells) or sum(map(len, cells)) > limits.MAX_CHARACTERS:
        return Read(line, reason=limits.too_long())
    if any(BAD_BYTES in cell for cell in cells):
        return Read(line, reason=NOT_TEXT)
    if any(names[len(cells) :]) or any(cell.strip() for cell in cells[len(names) :]):
        return Read(
            line, reason=f"has {len(cells)} cells, and the header {len(names)}; quote cells that hold the delimiter"
        )
    if [_name(cell[:100]) for cell in cells] == names:
        return Read(line, reason="repeats the header")
    return read_value(line, {name: _value(name, cell) for name, cell in zip(names, cells, strict=False) if name})


def _rows(lines: Iterator[str | Overlong], header: Header) -> Iterator[Read]:
    def text() -> Iterator[str]:
        # What stands in for a skipped line opens or closes a quoted cell where that line did.
        for line in lines:
            yield line if isinstance(line, str) else _SKIPPED + f'{header.delimiter}"' * (line.quotes % 2) + "\n"

    reader = csv.reader(text(), delimiter=header.delimiter, skipinitialspace=header.is_spaced, strict=True)
    while True:
        line = header.line + reader.line_num + 1
        before = csv.field_size_limit(2 * limits.MAX_CHARACTERS)
        try:
            cells = next(reader, None)
        except csv.Error:
            reason = 'a quote is not closed, or not doubled; write "" for a quote within a quoted cell'
            if header.line + reader.line_num > line:
                yield Read(line, reason=f"{reason}; the rest of this file cannot be read", ends_file=True)
                return
            yield Read(line, reason=reason)
            continue
        finally:
            csv.field_size_limit(before)
        if cells is None:
            return
        if any(cell.strip() for cell in cells):
            yield _row(line, cells, header.names).of(cells)


def read_csv_rows(file: TextIO, head: str, header: Header | None) -> Iterator[Read]:
    if header is None:
        found = key_names(map(_name, re.split("[,\t;|]", head.lstrip().partition("\n")[0].replace('"', ""))))
        reason = f"no header names the columns {EXPECTED}" + f"; the first line has {found}" * bool(found)
        yield Read(1, reason=f"{reason}. Add or rename the header", ends_file=True)
        return
    if twice := key_names({name: 1 for name in header.names if name and header.names.count(name) > 1}):
        yield Read(header.line, reason=f"the header has {twice} twice; keep one such column", ends_file=True)
        return
    lines = bounded_lines(file)
    for number, title in enumerate(islice(lines, header.line), 1):
        if number < header.line and not re.fullmatch(r'[\s,;|"]*|sep=.\s*', str(title)):
            yield Read(number, reason=f"stands above the header, which is on line {header.line}", raw=str(title))
    yield from _rows(lines, header)
