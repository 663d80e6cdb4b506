"""What every way of running a model offers, and the choice among them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.allocator import keep_freed_memory, return_freed_memory
from mindxtrain_assets.model.engine.matmul import library_matmul
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.rocm import select_libraries

Prompt = tuple[int, ...]


@dataclass(frozen=True)
class Reading:
    losses: dict[Sequence, float]
    """The summed loss of each sequence's answer."""
    answers: dict[Prompt, list[int]]
    """The greedy answer to each prompt, with its stop token if it reached one."""


class Runner(Protocol):
    model: Any

    def backward(self, sequences: list[Sequence], count: float | None = None) -> Tensor:
        """Adds the gradient of the summed loss over `count`, by default the answer tokens, and returns that loss."""

    def freeze(self, releases_weights: bool = False, learns: bool = False) -> None: ...

    def score(self, sequences: list[Sequence]) -> dict[Sequence, float]: ...

    def score_and_answer(self, sequences: list[Sequence], stop: Collection[int], new_tokens: int) -> Reading: ...


def prompt_of(sequence: Sequence) -> Prompt:
    """Two images have the same tokens, so a prompt with any ends in a negative number that stands for them."""
    tokens = sequence.tokens[: sequence.answer_start]
    return (*tokens, -1 - abs(hash(sequence.images))) if sequence.images else tokens


def answer_tokens(sequences: Collection[Sequence]) -> int:
    return sum(sequence.answer_length for sequence in sequences)


def mean_loss(runner: Runner, sequences: list[Sequence]) -> float:
    losses = runner.score(sequences)
    return sum(losses[sequence] for sequence in sequences) / answer_tokens(sequences)


def make_runner(model: Any, execution: Execution) -> Runner:
    """`model` may be wrapped by PEFT."""
    from mindxtrain_assets.model.engine.fused.kernels import Kernels
    from mindxtrain_assets.model.engine.fused.runner import FusedRunner
    from mindxtrain_assets.model.engine.isolated import IsolatedRunner
    from mindxtrain_assets.model.engine.native.kernels import NativeKernels, int16_matmul, native_matmul
    from mindxtrain_assets.model.engine.trees import TreeRunner

    model = model.get_base_model() if hasattr(model, "get_base_model") else model
    keep_freed_memory()
    select_libraries(execution)
    if execution.attention_path == "isolated":
        return IsolatedRunner(model)
    kernels = {"tree_native": NativeKernels, "tree_fused": Kernels}.get(execution.attention_path)
    # Quark's layers quantize their inputs, which the fused ones would skip.
    if kernels and not hasattr(model.config, "quantization_config"):
        own = int16_matmul if execution.int16_matmul else native_matmul if execution.native_matmul else None
        is_allowed = execution.allows_native_matmul and model.dtype == torch.float32
        runner = FusedRunner(model, execution, kernels(own if own and is_allowed else library_matmul))
        return_freed_memory()  # The weights were joined, and their old places are holes.
        return runner
    return TreeRunner(model, execution)
