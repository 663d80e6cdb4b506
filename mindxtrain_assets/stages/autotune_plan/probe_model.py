"""A few layers of the model, trained on one real step, stand in for the whole in the probe.

Every layer costs the same, so a short model ranks the candidates as the whole one would, in a tenth of the time
and without reading the weights.
"""

import copy
import time
from typing import Any

import torch

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.adapter import make_trainable
from mindxtrain_assets.model.engine.fused.runner import FusedRunner
from mindxtrain_assets.model.engine.loading import model_class
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.rocm import select_libraries
from mindxtrain_assets.model.engine.runner import Runner, make_runner
from mindxtrain_assets.recipe.methods import Adapter

LAYERS = 3


class ProbeModel:
    def __init__(self, config: Any, adapter: Adapter | None, step: list[Sequence], trust_remote_code: bool) -> None:
        self.config = copy.deepcopy(config)
        self.adapter = adapter
        self.trust_remote_code = trust_remote_code
        text = self.config.get_text_config()
        self.full_depth = text.num_hidden_layers
        kinds = getattr(text, "layer_types", None) or []
        # A hybrid keeps enough layers to have one of each kind.
        self.depth = min(self.full_depth, max([LAYERS, *(kinds.index(kind) + 1 for kind in kinds)]))
        text.num_hidden_layers = self.depth
        if kinds:
            text.layer_types = kinds[: self.depth]
        # The head shrinks with the depth, to keep its share of the time.
        text.vocab_size = max(2, text.vocab_size * self.depth // self.full_depth)
        text.pad_token_id = None
        self.step = [
            Sequence(s.row_id, tuple(token % text.vocab_size for token in s.tokens), s.answer_start) for s in step
        ]
        self._models: dict[str, Any] = {}
        self._runners: dict[Execution, Runner] = {}

    def model(self, execution: Execution) -> Any:
        if execution.dtype not in self._models:
            try:
                model = model_class(self.config).from_config(
                    copy.deepcopy(self.config),
                    dtype=getattr(torch, execution.dtype),
                    attn_implementation=execution.attn_implementation,
                    trust_remote_code=self.trust_remote_code,
                )
            except ValueError as error:
                raise InputError(f"model.name: not a causal language model: {first_line(error)}") from None
            alone = execution.model_copy(update={"sharding": "none"})
            self._models[execution.dtype] = make_trainable(model.to(execution.device), self.adapter, alone).train()
        return self._models[execution.dtype]

    def seconds(self, execution: Execution, rows: int | None = None) -> float:
        """Forward and backward over the step, or over its first `rows` sequences."""
        torch.set_num_threads(execution.threads)
        select_libraries(execution)
        if execution not in self._runners:
            self._runners[execution] = make_runner(self.model(execution), execution)
        runner = self._runners[execution]
        start = time.perf_counter()
        runner.backward(self.step[:rows]).item()
        return time.perf_counter() - start

    def activation_bytes_per_token(self, execution: Execution) -> float:
        """What the whole model would keep for its backward pass."""
        model = self.model(execution)
        runner = make_runner(model, execution)
        if isinstance(runner, FusedRunner):
            return runner.kept_bytes_per_token(self.full_depth)
        weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
        kept: dict[int, int] = {}

        def note(tensor: torch.Tensor) -> torch.Tensor:
            storage = tensor.untyped_storage()
            if storage.data_ptr() not in weights:
                kept[storage.data_ptr()] = storage.nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            runner.backward(self.step[:1])
        return float(sum(kept.values()) / len(self.step[0].tokens) * self.full_depth / self.depth)
