"""Merges token sequences into prefix trees, so that what they share is stored and computed once.

Sorted sequences visit a tree depth first. Each adds one *chain*: its tokens beyond what it shares with the
sequence before it. A chain attends to its ancestors and to itself, and to nothing else.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise


@dataclass(frozen=True)
class Sequence:
    """A prompt and one answer. Tokens from `answer_start` on are labels, the end token included."""

    row_id: str
    tokens: tuple[int, ...]
    answer_start: int

    @property
    def answer_length(self) -> int:
        return len(self.tokens) - self.answer_start


@dataclass
class Tree:
    sequences: list[Sequence] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)
    """For each sequence, where its input tokens lie in `tokens`. Its last token is a label only."""
    shared: list[int] = field(default_factory=list)
    """For each sequence, how much of its path earlier sequences had laid."""

    def overlap(self, sequence: Sequence) -> int:
        if not self.sequences:
            return 0
        return common_length(self.sequences[-1].tokens[:-1], sequence.tokens[:-1])

    def add(self, sequence: Sequence) -> None:
        shared = self.overlap(sequence)
        chain = sequence.tokens[shared:-1]
        ancestors = self.paths[-1][:shared] if shared else []
        self.paths.append([*ancestors, *range(len(self.tokens), len(self.tokens) + len(chain))])
        self.tokens += chain
        self.shared.append(shared)
        self.sequences.append(sequence)


def common_length(one: tuple[int, ...] | str, other: tuple[int, ...] | str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def in_tree_order(sequences: Iterable[Sequence]) -> list[Sequence]:
    return sorted(sequences, key=lambda sequence: (sequence.tokens[:-1], sequence.tokens[-1], sequence.row_id))


def build_tree(sequences: Iterable[Sequence]) -> Tree:
    tree = Tree()
    for sequence in in_tree_order(sequences):
        tree.add(sequence)
    return tree


def pack(sequences: Iterable[Sequence], max_tokens: int) -> Iterator[Tree]:
    """Trees of at most `max_tokens`, cut where the fewest tokens are computed twice.

    A sequence longer than the limit gets a tree of its own.
    """
    whole = build_tree(sequences)
    ordered, shared = whole.sequences, whole.shared
    added = [len(path) - laid for path, laid in zip(whole.paths, shared, strict=True)]
    # cost[end]: tokens repeated by the best cutting of ordered[:end]; each cut also costs one.
    cost, cut = [0], [0]
    for end in range(1, len(ordered) + 1):
        options: list[tuple[int, int]] = []
        size = 0
        for start in reversed(range(end)):
            size += added[start]
            if options and size + shared[start] > max_tokens:
                break
            options.append((cost[start] + shared[start] + 1, start))
        best, start = min(options)
        cost.append(best)
        cut.append(start)
    bounds = [len(ordered)]
    while bounds[0]:
        bounds.insert(0, cut[bounds[0]])
    return (build_tree(ordered[start:end]) for start, end in pairwise(bounds))
