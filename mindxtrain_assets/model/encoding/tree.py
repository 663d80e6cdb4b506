"""Merges token sequences into prefix trees, so that what they share is stored and computed once.

Sorted sequences visit a tree depth first. Each adds one *chain*: its tokens beyond what it shares with the
sequence before it. A chain attends to its ancestors and to itself, and to nothing else.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from mindxtrain_assets.core.prefixes import common_length


@dataclass(frozen=True)
class Sequence:
    """A prompt and one answer. Tokens from `answer_start` on are labels, the end token included."""

    row_id: str
    tokens: tuple[int, ...]
    answer_start: int
    is_rejected: bool = False
    """The worse answer of a pair, or an undesirable one."""
    images: tuple[str, ...] = ()
    """As data URIs. Only the isolated path reads them."""

    @property
    def prompt(self) -> list[int]:
        return list(self.tokens[: self.answer_start])

    @property
    def answer(self) -> list[int]:
        return list(self.tokens[self.answer_start :])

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


def in_tree_order(sequences: Iterable[Sequence]) -> list[Sequence]:
    return sorted(sequences, key=lambda sequence: (sequence.tokens[:-1], sequence.tokens[-1], sequence.row_id))


def build_tree(sequences: Iterable[Sequence]) -> Tree:
    tree = Tree()
    for sequence in in_tree_order(sequences):
        tree.add(sequence)
    return tree


def cut(inputs: list[int], shared: list[int], max_tokens: int) -> list[slice]:
    """Where to cut sequences in tree order, given each one's input tokens and those it shares with the one before.

    A piece has at most `max_tokens`, unless it is one sequence, and the fewest tokens are computed twice.
    """
    added = [0, *accumulate(length - laid for length, laid in zip(inputs, shared, strict=True))]
    # `cost` is the tokens repeated by the best cutting of the first `end` sequences; each cut also costs one.
    cost, starts = 0, [0]
    options: deque[tuple[int, int]] = deque()  # Where the last piece may start, cheapest first.
    for end, laid in enumerate(shared, 1):
        while options and options[-1][0] > cost + laid + 1:
            options.pop()
        options.append((cost + laid + 1, end - 1))
        while (start := options[0][1]) < end - 1 and added[end] - added[start] + shared[start] > max_tokens:
            options.popleft()
        cost = options[0][0]
        starts.append(start)
    bounds = [len(inputs)]
    while bounds[-1]:
        bounds.append(starts[bounds[-1]])
    return [slice(start, end) for start, end in pairwise(reversed(bounds))]


def pack(sequences: Iterable[Sequence], max_tokens: int) -> Iterator[Tree]:
    """A pack may be as large as the longest sequence, which must fit anyway.

    Otherwise each turn of a conversation that is longer than `max_tokens` would compute all before it again.
    """
    whole = build_tree(sequences)
    lengths = [*map(len, whole.paths)]
    return (build_tree(whole.sequences[piece]) for piece in cut(lengths, whole.shared, max([max_tokens, *lengths])))
