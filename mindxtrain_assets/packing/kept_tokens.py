"""Tokenizes a row once for each model, however many generations train on it."""

from collections.abc import Iterable, Iterator
from itertools import chain

from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.corpus.rows import Row
from mindxtrain_assets.packing.chat import ChatEncoder
from mindxtrain_assets.packing.fitting import Encoded, encode
from mindxtrain_assets.packing.forest import from_bytes, to_bytes
from mindxtrain_assets.packing.tree import Sequence

_REASON = b"\xff"


def _dump(encoded: Encoded) -> bytes:
    if isinstance(encoded, str):
        return _REASON + encoded.encode()
    return to_bytes(tuple(chain.from_iterable((len(s.tokens), s.answer_start, *s.tokens) for s in encoded)))


def _load(row_id: str, data: bytes) -> Encoded:
    if data.startswith(_REASON):
        return data[1:].decode()
    numbers, at, sequences = from_bytes(data), 0, []
    while at < len(numbers):
        end = at + 2 + numbers[at]
        sequences.append(Sequence(row_id, numbers[at + 2 : end], numbers[at + 1]))
        at = end
    return sequences


def encode_once(rows: Iterable[Row], encoder: ChatEncoder, limit: int, memo: Memo) -> Iterator[tuple[Row, Encoded]]:
    stored = memo.through(rows, lambda row: row["row_id"], lambda new: (_dump(encode(r, encoder, limit)) for r in new))
    return ((row, _load(row["row_id"], data)) for row, data in stored)
