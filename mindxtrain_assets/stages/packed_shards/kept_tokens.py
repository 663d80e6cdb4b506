"""Tokenizes a row once for each model, however many generations train on it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.data.conversation import conversation_in, images_in, row_id
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.model.encoding.fitting import Encoded
from mindxtrain_assets.model.encoding.forest import from_bytes, to_bytes
from mindxtrain_assets.model.encoding.tree import Sequence

_REASON = b"\xff"


def _dump(encoded: Encoded) -> bytes:
    if isinstance(encoded, str):
        return _REASON + encoded.encode()
    numbers = ((len(s.tokens), s.answer_start, s.is_rejected, len(s.images), *s.tokens) for s in encoded)
    return to_bytes(tuple(chain.from_iterable(numbers)))


def _load(row: Row, data: bytes) -> Encoded:
    if data.startswith(_REASON):
        return data[1:].decode()
    numbers, at, sequences = from_bytes(data), 0, []
    while at < len(numbers):
        length, start, is_rejected, images = numbers[at : at + 4]
        at += 4 + length
        shown = images_in(row["messages"])[:images]
        sequences.append(Sequence(row["row_id"], numbers[at - length : at], start, bool(is_rejected), shown))
    return sequences


def encode_once(rows: Iterable[Row], encode: Callable[[Row], Encoded], memo: Memo) -> Iterator[tuple[Row, Encoded]]:
    """Encodes rows through the cache, by the id of their text: a transform changes that and not the row's id."""
    stored = memo.through(rows, lambda row: row_id(conversation_in(row)), lambda new: map(_dump, map(encode, new)))
    return ((row, _load(row, data)) for row, data in stored)
