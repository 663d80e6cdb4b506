"""Bytes as text, a bounded line at a time. Bad bytes spoil their own row and no other."""

import codecs
import io
from collections.abc import Iterator
from typing import IO, NamedTuple, TextIO

from mindxtrain_assets.core.text import detect_encoding
from mindxtrain_assets.corpus.reading import limits

BAD_BYTES = "\udcff"
NOT_TEXT = "not valid UTF-8; the line is cut short, or the file needs saving as UTF-8"


def _mark_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return BAD_BYTES, error.end


codecs.register_error("mindxtrain.mark", _mark_bad_bytes)


class Overlong(NamedTuple):
    """In place of a line that was skipped."""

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
