"""Remembers the keys and values of every prefix that was computed, so that no request computes one again."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

_ROOT = -1
Path = Sequence[int]


@dataclass
class Extension:
    """The tokens that one forward pass adds to the cache. They come in runs, each at the end of one path."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)
    runs: list[tuple[int, list[int]]] = field(default_factory=list)
    """How many tokens each run has, and the slots of its whole path."""


class PrefixCache:
    """A trie with a slot for each token. When it is full, the prefixes that were used longest ago give way."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._stores: dict[object, Tensor] = {}
        self._used, self._depth = np.zeros((2, capacity), dtype=np.int64)
        self._clock = 0
        self.clear()

    def clear(self) -> None:
        self._slot_of: dict[tuple[int, int], int] = {}
        """By the parent's slot and the token."""
        self._edges: list[tuple[int, int]] = []
        self._free: list[int] = []

    def store(self, name: object, like: Tensor) -> Tensor:
        """A tensor with a row for each slot, shaped like the rows of `like`. Unused slots take no main memory."""
        if name not in self._stores:
            self._stores[name] = like.new_empty(self.capacity, *like.shape[1:])
        return self._stores[name]

    def read(self, name: object, slots: list[int]) -> Tensor:
        store = self._stores[name]
        return store[torch.tensor(slots, device=store.device)]

    def _follow(self, path: Path, slots: list[int]) -> list[int]:
        """Adds to `slots` as far as the cache knows the path."""
        find, slot = self._slot_of.get, slots[-1] if slots else _ROOT
        for token in path[len(slots) :]:
            if (found := find((slot, token))) is None:
                break
            slots.append(slot := found)
        self._used[slots] = self._clock
        return slots

    def _make_room(self, count: int) -> None:
        """A parent is used whenever its child is, so with the deepest first among equals, no child outlives it."""
        lacking = count - len(self._free) - (self.capacity - len(self._edges))
        if lacking > 0:
            held = np.fromiter(self._slot_of.values(), np.int64)
            idle = held[self._used[held] < self._clock]
            oldest = idle[np.lexsort((-self._depth[idle], self._used[idle]))]
            for slot in oldest[: max(lacking, self.capacity // 16)].tolist():
                del self._slot_of[self._edges[slot]]
                self._free.append(slot)

    def _add(self, parent: int, token: int, depth: int) -> int:
        if self._free:
            self._edges[slot := self._free.pop()] = (parent, token)
        else:
            slot = len(self._edges)
            self._edges.append((parent, token))
        self._slot_of[parent, token], self._used[slot], self._depth[slot] = slot, self._clock, depth
        return slot

    def extend(self, paths: Sequence[Path], most_new: int) -> tuple[list[list[int]], Extension]:
        """Gives each path's slots, and the tokens that must now be computed. Paths beyond `most_new` stay short.

        Together the paths must fit the cache.
        """
        self._clock += 1
        laid, new = [self._follow(path, []) for path in paths], Extension()
        self._make_room(min(most_new, sum(map(len, paths)) - sum(map(len, laid))))
        for path, slots in zip(paths, laid, strict=True):
            known = len(self._follow(path, slots))
            for token in path[known : known + most_new - len(new.tokens)]:
                slots.append(self._add(slots[-1] if slots else _ROOT, token, len(slots)))
            if len(slots) > known:
                new.tokens += path[known : len(slots)]
                new.depths += range(known, len(slots))
                new.slots += slots[known:]
                new.runs.append((len(slots) - known, slots))
        return laid, new
