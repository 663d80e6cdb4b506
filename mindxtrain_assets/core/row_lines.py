"""A stored row as bytes. Its ids come before its text, so the two can be parted without parsing either."""

from collections.abc import Iterable, Iterator
from pathlib import Path

TEXT = b',"messages":'
"""Where the text begins. Within a JSON string its quotes would be escaped."""
_ROW_ID, _ID_LENGTH = b'"row_id":"', 32


def id_in(line: bytes, key: bytes = _ROW_ID) -> str:
    """The id after `key`, or nothing."""
    start = line.find(key)
    return line[start + len(key) : start + len(key) + _ID_LENGTH].decode("latin-1") if start >= 0 else ""


def texts_in(lines: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    """The id of each line that has a text, with all that follows `TEXT` in it."""
    for line in lines:
        ids, has_text, text = line.partition(TEXT)
        if has_text:
            yield id_in(ids), text


def lines_in(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=1 << 16) as file:
        yield from file
