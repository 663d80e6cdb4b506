"""Fills optimizer steps with whole subtrees and shuffles between them.

Shuffling single rows would part those that share a prompt, and the sharing would be lost. Leaving them in
order would fill a step with one agent. So rows move as subtrees of at most half a step.
"""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain, pairwise

from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.model.encoding.tree import Sequence, in_tree_order

Row = list[Sequence]
# Rows that share less than this part of their tokens, such as a system prompt, are shuffled apart.
WORTH_SHARING = 0.3
LOOK_AHEAD = 64
# The share of a large corpus would allow hundreds, after which a model knows little but those rows.
MOST_RECENT_PASSES = 5


def _rows(sequences: Iterable[Sequence]) -> list[Row]:
    rows = defaultdict(list)
    for sequence in in_tree_order(sequences):
        rows[sequence.row_id].append(sequence)
    return list(rows.values())


def _subtrees(rows: list[Row], most: int) -> list[list[Row]]:
    """Joins neighbours, those that share the most first, while the result has at most `most` rows."""
    shared = [common_length(before[0].tokens, after[0].tokens) for before, after in pairwise(rows)]
    first, last = list(range(len(rows))), list(range(len(rows)))
    for left in sorted(range(len(shared)), key=lambda index: -shared[index]):
        start, end = first[left], last[left + 1]
        if end - start < most and shared[left] >= WORTH_SHARING * len(rows[left][0].tokens):
            last[start], first[end] = end, start
    subtrees, start = [], 0
    while start < len(rows):
        subtrees.append(rows[start : last[start] + 1])
        start = last[start] + 1
    return subtrees


def _fill(waiting: list[list[Row]], rows_per_step: int) -> list[Sequence]:
    step: list[Row] = []
    while waiting and (room := rows_per_step - len(step)):
        nearby = range(len(waiting) - 1, max(len(waiting) - 1 - LOOK_AHEAD, -1), -1)
        subtree = waiting.pop(next((index for index in nearby if len(waiting[index]) <= room), -1))
        step += subtree[:room]
        if subtree[room:]:
            waiting.append(subtree[room:])
    return list(chain.from_iterable(step))


def plan_steps(sequences: Iterable[Sequence], rows_per_step: int, epochs: int, seed: int) -> list[list[Sequence]]:
    """Every row once an epoch. Each step has `rows_per_step` rows, but for an epoch's last."""
    subtrees = _subtrees(_rows(sequences), max(rows_per_step // 2, min(rows_per_step, 4)))
    rng = random.Random(seed)
    steps = []
    for _ in range(epochs):
        waiting = rng.sample(subtrees, len(subtrees))
        while waiting:
            steps.append(_fill(waiting, rows_per_step))
    return steps


def recent_passes(most_rows: float, recent_rows: int) -> int:
    return min(int(most_rows // recent_rows), MOST_RECENT_PASSES)


def recent_steps(
    sequences: list[Sequence], recent: Collection[str], most_rows: float, rows_per_step: int, seed: int
) -> list[list[Sequence]]:
    """Whole passes over the rows with the `recent` ids, within `most_rows`."""
    own = [sequence for sequence in sequences if sequence.row_id in recent]
    rows = len({sequence.row_id for sequence in own})
    return plan_steps(own, rows_per_step, recent_passes(most_rows, rows), seed) if rows else []
