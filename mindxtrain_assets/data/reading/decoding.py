"""Bytes as text, a bounded line at a time. Bad bytes are marked, so that their line can be named."""

import codecs
import io
from collections.abc import Iterator
from typing import IO, NamedTuple, TextIO

from mindxtrain_assets.core.text import detect_encoding
from mindxtrain_assets.data.reading import limits

BAD_BYTES = "\udcff"
CUT_IN_A_CHARACTER = "not valid UTF-8; the line is cut short, or the file needs saving as UTF-8"
OTHER_ENCODING = (
    "not valid UTF-8, so the file has another encoding, such as Windows-1252. Save it as UTF-8; in Excel, as CSV UTF-8"
)


def _mark_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return BAD_BYTES, error.end


codecs.register_error("mindxtrain.mark", _mark_bad_bytes)


class Overlong(NamedTuple):
    """Stands in for a line that was skipped for its length."""

    quotes: int


def as_text(file: IO[bytes], head: bytes) -> TextIO:
    return io.TextIOWrapper(file, encoding=detect_encoding(head), errors="mindxtrain.mark")


def bounded_lines(file: TextIO) -> Iterator[str | Overlong]:
    most = limits.MAX_CHARACTERS + 1
    while text := file.readline(most):
        if len(text) < most or text.endswith("\n"):
            yield text.lstrip("\ufeff")  # Files that were joined together carry byte order marks in the middle.
            continue
        quotes = text.count('"')
        while text and not text.endswith("\n"):
            text = file.readline(most)
            quotes += text.count('"')
        yield Overlong(quotes)
