"""Cross-entropy on labelled positions only, a chunk at a time, so that no T by V matrix ever exists."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from mindxtrain_assets.model.engine.batch import Labels
from mindxtrain_assets.model.engine.matmul import Weights

# Logits of one chunk: small enough for the allocator to reuse, large enough for a good matmul.
CHUNK_VALUES = 8_000_000
Logits = Callable[[Tensor], Tensor]
"""From hidden states to float32 logits."""


def _chunks(
    hidden_UD: Tensor, logits: Logits, vocabulary: int, labels: Labels
) -> Iterator[tuple[slice, slice, Tensor, Tensor]]:
    """Yields a chunk's positions, its labels, each label's row in it, and its log-probabilities."""
    count = -(-len(hidden_UD) // max(128, CHUNK_VALUES // vocabulary))
    size = -(-len(hidden_UD) // count)
    starts = list(range(0, len(hidden_UD) + size, size))
    bounds = torch.searchsorted(labels.row_L, labels.row_L.new_tensor(starts)).tolist()
    for start, first, last in zip(starts, bounds, bounds[1:], strict=False):
        rows, own = slice(start, start + size), slice(first, last)
        logits_UV = logits(hidden_UD[rows])
        yield rows, own, labels.row_L[own] - start, torch.log_softmax(logits_UV, -1, out=logits_UV)


@torch.no_grad()
def label_losses(hidden_UD: Tensor, logits: Logits, vocabulary: int, labels: Labels) -> Tensor:
    chunks = _chunks(hidden_UD, logits, vocabulary, labels)
    return torch.cat([-log_p_UV[row, labels.target_L[own]] for _, own, row, log_p_UV in chunks])


def _probabilities_(log_p_UV: Tensor) -> Tensor:
    """Those under e^-60 change nothing, and as denormals they would slow the matmul down."""
    return log_p_UV.clamp_(min=-60).exp_()


def _cross_entropy_(log_p_UV: Tensor, row_L: Tensor, target_L: Tensor, count_U: Tensor) -> tuple[Tensor, Tensor]:
    """The summed loss, and its gradient for the logits, which overwrites `log_p_UV`."""
    loss = -log_p_UV[row_L, target_L].sum()
    error_UV = _probabilities_(log_p_UV).mul_(count_U[:, None])
    return loss, error_UV.index_put_((row_L, target_L), error_UV.new_tensor(-1.0), accumulate=True)


def _divergence_(log_p_UV: Tensor, teacher_logits_UV: Tensor) -> tuple[Tensor, Tensor]:
    """The same for the Kullback-Leibler divergence from a teacher."""
    log_q_UV = torch.log_softmax(teacher_logits_UV, -1)
    gap_UV, q_UV = log_q_UV - log_p_UV, _probabilities_(log_q_UV)
    return gap_UV.mul_(q_UV).sum(), _probabilities_(log_p_UV).sub_(q_UV)


@torch.no_grad()
def loss_and_gradient(
    hidden_UD: Tensor, head: Weights, labels: Labels, of_head_VD: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The summed loss, and its gradient for the hidden states. That for the head is added to `of_head_VD`."""
    loss = hidden_UD.new_zeros((), dtype=torch.float32)
    gradient_UD = torch.empty_like(hidden_UD)
    count_U = torch.bincount(labels.row_L, minlength=len(hidden_UD))
    for rows, own, row, log_p_UV in _chunks(hidden_UD, lambda x: head.forward(x).float(), head.outputs, labels):
        if labels.teacher_UD is None:
            own_loss, error_UV = _cross_entropy_(log_p_UV, row, labels.target_L[own], count_U[rows])
        else:
            own_loss, error_UV = _divergence_(log_p_UV, head.forward(labels.teacher_UD[rows].to(hidden_UD)).float())
        loss += own_loss
        gradient_UD[rows] = head.backward(error_UV.to(hidden_UD))
        if of_head_VD is not None:
            of_head_VD += error_UV.to(hidden_UD).T @ hidden_UD[rows]
    return loss, gradient_UD


def head_of(model: Any) -> Tensor:
    weight: Tensor = model.get_output_embeddings().weight
    return weight
