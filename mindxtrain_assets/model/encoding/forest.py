"""A whole corpus in tree order, at 4 bytes a token. As Python integers it would take nine times as much."""

import struct
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.model.encoding.tree import Sequence, cut

WIDTH = 4


def to_bytes(numbers: tuple[int, ...]) -> bytes:
    """Big-endian, so that the bytes sort as the numbers do."""
    return struct.pack(f">{len(numbers)}I", *numbers)


def from_bytes(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f">{len(data) // WIDTH}I", data)


class Entry(NamedTuple):
    """A sequence in the forest. Entries sort in tree order."""

    inputs: bytes
    last_token: int
    row_id: str
    answer_start: int
    is_rejected: bool
    images: tuple[str, ...]


def to_entry(s: Sequence) -> Entry:
    return Entry(to_bytes(s.tokens[:-1]), s.tokens[-1], s.row_id, s.answer_start, s.is_rejected, s.images)


class Forest:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries = sorted(entries)
        self.inputs = [len(entry[0]) // WIDTH for entry in self._entries]
        neighbours = pairwise([b"", *(entry[0] for entry in self._entries)])
        self._shared = [common_length(before, after) // WIDTH for before, after in neighbours]

    @property
    def answer_tokens(self) -> int:
        return sum(length + 1 - entry[3] for length, entry in zip(self.inputs, self._entries, strict=True))

    def cut(self, max_tokens: int) -> list[slice]:
        return cut(self.inputs, self._shared, max_tokens)

    def tree_tokens(self, pieces: list[slice]) -> int:
        return sum(self.inputs) - sum(self._shared) + sum(self._shared[piece.start] for piece in pieces)

    def tree(self, piece: slice) -> tuple[tuple[int, ...], list[tuple[Entry, int]]]:
        """Its tokens depth first, and its entries, each with the number of tokens that those before it have laid."""
        entries = list(zip(self._entries[piece], [0, *self._shared[piece][1:]], strict=True))
        return from_bytes(b"".join(entry.inputs[WIDTH * shared :] for entry, shared in entries)), entries
