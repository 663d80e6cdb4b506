"""A whole corpus in tree order, at 4 bytes a token. As Python integers it would take nine times as much."""

import struct
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.model.encoding.tree import Sequence, Tree, build_tree, cut

_WIDTH = 4


def to_bytes(numbers: tuple[int, ...]) -> bytes:
    """Big-endian, so that the bytes sort as the numbers do."""
    return struct.pack(f">{len(numbers)}I", *numbers)


def from_bytes(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f">{len(data) // _WIDTH}I", data)


class Forest:
    def __init__(self, sequences: Iterable[Sequence]) -> None:
        self._entries = sorted(
            (to_bytes(s.tokens[:-1]), s.tokens[-1], s.row_id, s.answer_start, s.is_rejected, s.images)
            for s in sequences
        )
        self.inputs = [len(entry[0]) // _WIDTH for entry in self._entries]
        neighbours = pairwise([b"", *(entry[0] for entry in self._entries)])
        self._shared = [common_length(before, after) // _WIDTH for before, after in neighbours]

    @property
    def answer_tokens(self) -> int:
        return sum(length + 1 - entry[3] for length, entry in zip(self.inputs, self._entries, strict=True))

    def cut(self, max_tokens: int) -> list[slice]:
        return cut(self.inputs, self._shared, max_tokens)

    def tree_tokens(self, pieces: list[slice]) -> int:
        return sum(self.inputs) - sum(self._shared) + sum(self._shared[piece.start] for piece in pieces)

    def tree(self, piece: slice) -> Tree:
        entries: list[Any] = self._entries[piece]
        return build_tree(Sequence(row, (*from_bytes(inputs), last), *rest) for inputs, last, row, *rest in entries)
