"""A prefix tree as tensors.

Shape suffixes in this package: T tokens, U labelled positions, L labels, D hidden size, V vocabulary,
B batch, H query heads, G key heads, S keys, E head size.
"""

from dataclasses import dataclass

import torch

from mindxtrain_assets.model.encoding.tree import Tree


@dataclass(frozen=True)
class Labels:
    """A branch point predicts several next tokens, so a label is a (position, target) pair."""

    positions_U: torch.Tensor
    row_L: torch.Tensor
    """Each label's place in `positions_U`, ascending."""
    target_L: torch.Tensor
    sequence_L: torch.Tensor
    teacher_UD: torch.Tensor | None = None
    """Another model's hidden states under the same head. What they predict is then learned in place of the targets."""


@dataclass(frozen=True)
class Batch:
    tree: Tree
    tokens_T: torch.Tensor
    depth_T: torch.Tensor
    """Each token's position in its own sequences."""
    labels: Labels


def to_batch(tree: Tree, device: torch.device) -> Batch:
    depths: list[int] = []
    pairs: list[tuple[int, int, int]] = []
    for number, (sequence, path) in enumerate(zip(tree.sequences, tree.paths, strict=True)):
        depths += range(tree.shared[number], len(path))
        start = sequence.answer_start
        pairs += zip(path[start - 1 :], sequence.tokens[start:], [number] * sequence.answer_length, strict=True)
    position_L, target_L, sequence_L = torch.tensor(sorted(pairs), device=device).T.contiguous()
    positions_U, row_L = position_L.unique_consecutive(return_inverse=True)
    labels = Labels(positions_U, row_L, target_L, sequence_L)
    return Batch(tree, torch.tensor(tree.tokens, device=device), torch.tensor(depths, device=device), labels)
