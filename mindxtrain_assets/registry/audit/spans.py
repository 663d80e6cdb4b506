"""Tables with a row for each generation and each of its rows, stored as the spans of generations that have each row."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Spans(Generic[T]):
    """Takes the items of one generation after another. An item that occurs twice in one has two spans."""

    def __init__(self) -> None:
        self._count = 0
        self._open: dict[T, int] = {}
        self._ended: list[tuple[T, int, int]] = []

    def add(self, items: Sequence[T]) -> None:
        now, distinct = self._count, set(items)
        if len(distinct) < len(items):
            self._ended += [(item, now, now) for item, count in Counter(items).items() for _ in range(1, count)]
        for item in distinct.symmetric_difference(self._open):
            if item in distinct:
                self._open[item] = now
            else:
                self._ended.append((item, self._open.pop(item), now - 1))
        self._count += 1

    def __iter__(self) -> Iterator[tuple[T, int, int]]:
        """Each item, with the numbers of the first and the last generation of a span."""
        yield from self._ended
        yield from ((item, first, self._count - 1) for item, first in self._open.items())
