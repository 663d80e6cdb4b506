"""Tables with a row for each generation and each of its rows, stored as the spans of generations that have each row."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Spans(Generic[T]):
    """Takes the items of one generation after another. An item that occurs twice in one has two spans."""

    def __init__(self, first: int = 0) -> None:
        """`first` is the number of the first generation."""
        self._count = first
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


def continued(earlier: list[tuple[Any, ...]], later: list[tuple[Any, ...]], at: int) -> list[tuple[Any, ...]]:
    """The `earlier` spans up to generation `at`, and the `later` ones from there on. Those that meet become one.

    Each is an item's columns, followed by its first and its last generation.
    """
    spans = [span for span in earlier if span[-1] < at - 1]
    reaching: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for span in earlier:
        if span[-2] < at <= span[-1] + 1:
            reaching[span[:-2]].append(span[-2])
    for span in later:
        firsts = reaching.get(span[:-2]) if span[-2] == at else None
        spans.append((*span[:-2], firsts.pop(), span[-1]) if firsts else span)
    return spans + [(*item, first, at - 1) for item, firsts in reaching.items() for first in firsts]
