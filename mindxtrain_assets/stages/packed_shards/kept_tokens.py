"""Tokenizes a row once for each model, however many generations train on it."""

import json
import struct
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.core.row_lines import TEXT, id_in, lines_in
from mindxtrain_assets.data.conversation import images_in
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.model.encoding.fitting import Encoded, LengthFilter
from mindxtrain_assets.model.encoding.forest import WIDTH, Entry, from_bytes, to_bytes, to_entry
from mindxtrain_assets.model.encoding.tree import Sequence

_REASON = b"\xff"
_HEADER = struct.Struct(">4I")


def _dump(encoded: Encoded) -> bytes:
    if isinstance(encoded, str):
        return _REASON + encoded.encode()
    numbers = ((len(s.tokens), s.answer_start, s.is_rejected, len(s.images), *s.tokens) for s in encoded)
    return to_bytes(tuple(chain.from_iterable(numbers)))


def _entries(row_id: str, data: bytes) -> list[Entry]:
    """Straight from the stored bytes. In place of each image it gives an empty text."""
    entries, at = [], 0
    while at < len(data):
        length, start, is_rejected, images = _HEADER.unpack_from(data, at)
        first, at = at + _HEADER.size, at + _HEADER.size + WIDTH * length
        last = int.from_bytes(data[at - WIDTH : at])
        entries.append(Entry(data[first : at - WIDTH], last, row_id, start, bool(is_rejected), ("",) * images))
    return entries


def _load(row: Row, data: bytes) -> Encoded:
    if data.startswith(_REASON):
        return data[1:].decode()
    images = images_in(row["messages"])
    return [
        Sequence(row_id, (*from_bytes(inputs), last), start, is_rejected, images[: len(shown)])
        for inputs, last, row_id, start, is_rejected, shown in _entries(row["row_id"], data)
    ]


def encode_once(
    path: Path, encode: Callable[[Row], Encoded], length_filter: LengthFilter, memo: Memo
) -> Iterator[tuple[str, list[Entry]]]:
    """The prompt id and the entries of each row in the file that passes the filter.

    The cache goes by a row's text, since a transform changes that and not its id. A row is parsed only if it is new,
    has images or is set aside.
    """

    def key(line: bytes) -> str:
        return digest_bytes(line.partition(TEXT)[2])[:32]

    most = WIDTH * length_filter.limit
    for line, data in memo.through(lines_in(path), key, lambda new: (_dump(encode(json.loads(each))) for each in new)):
        entries = [] if data.startswith(_REASON) else _entries(id_in(line), data)
        if entries and all(len(entry.inputs) < most and not entry.images for entry in entries):
            yield id_in(line, b'"prompt_id":"'), entries
        else:
            row = json.loads(line)
            for _, sequences in length_filter.passing([(row, _load(row, data))]):
                yield row["prompt_id"], list(map(to_entry, sequences))
