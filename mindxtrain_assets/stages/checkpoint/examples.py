"""The order in which TRL's own batching meets the rows."""

import random
from collections import defaultdict
from collections.abc import Iterable
from itertools import cycle, islice
from typing import TypeVar

from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.stages.checkpoint.team import Team

T = TypeVar("T")


def by_row(sequences: Iterable[Sequence]) -> list[list[Sequence]]:
    """A pair's chosen answer comes first."""
    rows = defaultdict(list)
    for sequence in sorted(sequences, key=lambda sequence: (sequence.row_id, sequence.is_rejected)):
        rows[sequence.row_id].append(sequence)
    return list(rows.values())


def in_steps(examples: list[T], per_step: int, epochs: int, seed: int) -> list[list[T]]:
    """Every example once an epoch. TRL would drop a short last step, so the first examples fill it up."""
    rng = random.Random(seed)
    order = [example for _ in range(epochs) for example in rng.sample(examples, len(examples))]
    order += list(islice(cycle(order), -len(order) % per_step))
    return [order[at : at + per_step] for at in range(0, len(order), per_step)]


def share(steps: list[list[T]], team: Team) -> list[T]:
    each = len(steps[0]) // team.size
    return [example for step in steps for example in step[team.rank * each : (team.rank + 1) * each]]


def prompt_and_answer(sequence: Sequence) -> tuple[list[int], list[int]]:
    return list(sequence.tokens[: sequence.answer_start]), list(sequence.tokens[sequence.answer_start :])
