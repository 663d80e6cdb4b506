"""Reads one source file. Every row comes back as a conversation or as a reason, with its line."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from mindxtrain_assets.core.text import detect_encoding
from mindxtrain_assets.corpus.conversation import BadRow, Conversation, row_id, to_conversation

MAX_LINE_CHARACTERS = 8_000_000
_BAD_BYTES = "\udcff"
_GAP = re.compile(r"[\s,]*")


def _mark_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return _BAD_BYTES, error.end


codecs.register_error("mindxtrain.mark", _mark_bad_bytes)


@dataclass(frozen=True)
class Read:
    line: int
    conversation: Conversation | None = None
    row_id: str | None = None
    reason: str | None = None
    ends_file: bool = False
    """Rows may follow that cannot be found, let alone counted."""


def _parse(line: int, text: str) -> Read:
    if _BAD_BYTES in text:
        return Read(line, reason="not valid UTF-8; the line is cut short, or the file needs saving as UTF-8")
    try:
        conversation = to_conversation(json.loads(text))
        return Read(line, conversation, row_id(conversation))
    except BadRow as error:
        return Read(line, reason=str(error))
    except json.JSONDecodeError as error:
        return Read(line, reason=f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    except (RecursionError, ValueError):
        return Read(line, reason="not usable JSON: nested too deeply, or a number is too long")


def _lines(file: TextIO) -> Iterator[Read]:
    for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(text) == MAX_LINE_CHARACTERS and not text.endswith("\n"):
            while text and not text.endswith("\n"):
                text = file.readline(MAX_LINE_CHARACTERS)
            yield Read(number, reason=f"longer than {MAX_LINE_CHARACTERS:,} characters")
        # Files that were joined together carry byte order marks in the middle.
        elif text := text.lstrip("\ufeff").strip():
            yield _parse(number, text)


def _document(text: str) -> Iterator[Read]:
    """A JSON array, or objects that span lines. A syntax error ends it, since no later row can be found."""
    decoder = json.JSONDecoder()
    at, line, counted, depth = 0, 1, 0, 0
    while (at := _GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        if text[at] == "[]"[depth]:
            at, depth = at + 1, 1 - depth
            continue
        try:
            end = decoder.raw_decode(text, at)[1]
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "nested too deeply"
            yield Read(line, reason=f"not valid JSON: {cause}; the rest of this file cannot be read", ends_file=True)
            return
        yield _parse(line, text[at:end])
        at = end
    if depth:
        yield Read(line, reason="the JSON array is not closed; the file is cut short", ends_file=True)


def _is_document(head: str) -> bool:
    first, _, rest = head.lstrip().partition("\n")
    first = first.strip()
    # A whole array on the first of several lines is one bad JSONL row, not the start of a document.
    return first == "{" or (first.startswith("[") and not (first.endswith("]") and rest.strip()))


def read_rows(path: Path) -> Iterator[Read]:
    with path.open("rb") as raw:
        encoding = detect_encoding(raw.read(4))
    with path.open(encoding=encoding, errors="mindxtrain.mark") as file:
        is_document = _is_document(file.read(1 << 16))
        file.seek(0)
        yield from _document(file.read()) if is_document else _lines(file)
