"""JSON Lines, JSON arrays and objects that span lines. None is ever held in memory whole.

The standard decoder finds each row in a window of the file. ijson (3.6) cannot: it gives neither a row's line nor its
text, on which ids rest, turns half a surrogate pair into `?`, and gives up on the file at one NaN.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from mindxtrain_assets.data.conversation import BadRow
from mindxtrain_assets.data.reading import limits
from mindxtrain_assets.data.reading.decoding import (
    BAD_BYTES,
    CUT_IN_A_CHARACTER,
    OTHER_ENCODING,
    Overlong,
    bounded_lines,
)
from mindxtrain_assets.data.reading.keys import key_names
from mindxtrain_assets.data.reading.read import Read, read_value
from mindxtrain_assets.recipe.data import Fields

_NOT_A_GAP = re.compile(r"[^\s,\ufeff]")
_STRUCTURE = re.compile(r'"|[\[{]+|[\]}]')
_REST_OF_STRING = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_OPENS_DOCUMENT = re.compile(r'\{[ \t]*\n|\[[ \t]*(\n|$)|\[\s*[{\]]|\{[^\n]*[,\[{][ \t]*\n[ \t]+["{]')
_NO_END = "the rest of this file cannot be read"
# A cut number, escape or `false` fails within this many characters of the cut.
_LONGEST_TOKEN = 16


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs) and (twice := [key for key, each in pairs if value[key] != each]):
        raise BadRow(f"has the key {key_names(twice[:1])} twice, with different values; keep one")
    return value


_ROW_DECODER, _PLAIN_DECODER = json.JSONDecoder(object_pairs_hook=_object), json.JSONDecoder()


def _parse(line: int, text: str, fields: Fields) -> Read:
    try:
        value = _ROW_DECODER.decode(text)
    except BadRow as error:
        return Read(line, reason=str(error))
    except json.JSONDecodeError as error:
        invalid = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        return Read(line, reason=CUT_IN_A_CHARACTER if BAD_BYTES in text else invalid)
    except RecursionError:
        return Read(line, reason=limits.TOO_DEEP)
    except ValueError:
        return Read(line, reason="holds a number of thousands of digits; put it in quotes")
    return Read(line, reason=OTHER_ENCODING, stops_run=True) if BAD_BYTES in text else read_value(line, value, fields)


def _lines(file: TextIO, fields: Fields) -> Iterator[Read]:
    for number, text in enumerate(bounded_lines(file), 1):
        if isinstance(text, Overlong):
            yield Read(number, reason=limits.too_long())
        elif text := text.strip():
            yield _parse(number, text, fields).of(text)


class _Window:
    """A place in a file, with at least one row's worth of text ahead of it."""

    def __init__(self, file: TextIO) -> None:
        self.file, self.text, self.at, self.line, self.is_last = file, "", 0, 1, False
        self.move(0)

    def move(self, to: int) -> None:
        self.line, self.at = self.line + self.text.count("\n", self.at, to), to
        while not self.is_last and len(self.text) - self.at <= limits.MAX_CHARACTERS + _LONGEST_TOKEN:
            more = self.file.read(limits.MAX_CHARACTERS)
            self.text, self.at, self.is_last = self.text[self.at :] + more, 0, not more

    def find(self, pattern: re.Pattern[str]) -> str:
        """Moves to the next match. Empty at the end of the file."""
        while self.at < len(self.text):
            found = pattern.search(self.text, self.at)
            self.move(found.start() if found else len(self.text))
            if found:
                return found.group()
        return ""

    def _skip_string(self) -> bool:
        while (rest := _REST_OF_STRING.match(self.text, self.at)) and rest.end() > self.at:
            self.move(rest.end())
        if is_closed := self.text.startswith('"', self.at):
            self.move(self.at + 1)
        return is_closed

    def skip_value(self) -> bool:
        """Moves past a value by its quotes and brackets alone. False if it has no end."""
        depth = 0
        while token := self.find(_STRUCTURE):
            self.move(self.at + len(token))
            if token == '"' and not self._skip_string():
                return False
            depth += 0 if token == '"' else len(token) if token[0] in "[{" else -1
            if depth <= 0:
                return True
        return False


def _next_row(window: _Window, fields: Fields) -> Read:
    line, text, start = window.line, window.text, window.at
    try:
        end = _PLAIN_DECODER.raw_decode(text, start)[1]
    except json.JSONDecodeError as error:
        ran_out = error.msg.startswith("Unterminated") or error.pos >= len(text) - _LONGEST_TOKEN
        if not ran_out or len(text) - start <= limits.MAX_CHARACTERS:
            reason = f"not valid JSON: {error.msg.removesuffix(' at')}; {_NO_END}"
            return Read(line + text.count("\n", start, error.pos), reason=reason, stops_run=True)
        reason = limits.too_long()
    except RecursionError:
        reason = limits.TOO_DEEP
    except ValueError:
        return Read(line, reason=f"holds a number of thousands of digits; {_NO_END}", stops_run=True)
    else:
        window.move(end)
        return (
            _parse(line, text[start:end], fields).of(text[start:end])
            if end - start <= limits.MAX_CHARACTERS
            else Read(line, reason=limits.too_long())
        )
    return (
        Read(line, reason=reason) if window.skip_value() else Read(line, reason=f"{reason}; {_NO_END}", stops_run=True)
    )


def _document(file: TextIO, fields: Fields) -> Iterator[Read]:
    """The rows of an array, or of objects that span lines. A syntax error ends it, as no later row can be found."""
    window, depth = _Window(file), 0
    while first := window.find(_NOT_A_GAP):
        if first == "[]"[depth]:
            depth = 1 - depth
            window.move(window.at + 1)
            continue
        yield (row := _next_row(window, fields))
        if row.stops_run and row.raw is None:
            return
    if depth:
        yield Read(window.line, reason="the JSON array is not closed; the file is cut short", stops_run=True)


def read_json_rows(file: TextIO, head: str, fields: Fields) -> Iterator[Read]:
    first, _, rest = head.lstrip().partition("\n")
    # A whole array on the first of several lines is one bad JSONL row, not the start of a document.
    is_one_line = first.rstrip().endswith("]") and rest.strip()
    return _document(file, fields) if _OPENS_DOCUMENT.match(head.lstrip()) and not is_one_line else _lines(file, fields)
