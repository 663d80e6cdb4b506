"""One sequence at a time through the model's own code: right for any architecture, and the tests' reference."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import GenerationConfig

from mindxtrain_assets.model.encoding.images import ImageEncoder
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.balancing import balancing_weight
from mindxtrain_assets.model.engine.runner import Reading, answer_tokens, prompt_of


class IsolatedRunner:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.image_encoder = ImageEncoder(Path(model.name_or_path))

    def _inputs(self, tokens: tuple[int, ...], images: tuple[str, ...]) -> dict[str, Tensor]:
        inputs = {"input_ids": torch.tensor([tokens])}
        if images:
            is_image = inputs["input_ids"] == self.model.config.image_token_id
            inputs |= self.image_encoder.pixel_inputs(images) | {"mm_token_type_ids": is_image.int()}
        return {name: tensor.to(self.model.device) for name, tensor in inputs.items()}

    def _loss(self, sequence: Sequence, balancing: float = 0) -> Tensor:
        length, inputs = sequence.answer_length, self._inputs(sequence.tokens[:-1], sequence.images)
        routers = {"output_router_logits": True} if balancing else {}
        output = self.model(**inputs, **routers, logits_to_keep=length, use_cache=False)
        targets = torch.tensor(sequence.tokens[-length:], device=self.model.device)
        loss = cross_entropy(output.logits[0, -length:].float(), targets, reduction="sum")
        return loss + balancing * length * output.aux_loss if balancing else loss

    def backward(self, sequences: list[Sequence], count: float | None = None) -> Tensor:
        count = count or answer_tokens(sequences)
        total = torch.zeros((), device=self.model.device)
        for sequence in sequences:
            loss = self._loss(sequence, balancing_weight(self.model)) / count
            loss.backward()
            total += loss.detach()
        return total

    def freeze(self, releases_weights: bool = False) -> None:
        """It has no faster form for the weights."""

    @torch.no_grad()
    def score(self, sequences: list[Sequence]) -> dict[Sequence, float]:
        return {sequence: self._loss(sequence).item() for sequence in sequences}

    @torch.no_grad()
    def score_and_answer(self, sequences: list[Sequence], stop: Collection[int], new_tokens: int) -> Reading:
        # The model's own settings may sample or penalise repeats.
        self.model.generation_config = GenerationConfig(
            max_new_tokens=new_tokens, do_sample=False, eos_token_id=list(stop), pad_token_id=min(stop)
        )
        answers = {}
        for prompt, sequence in {prompt_of(sequence): sequence for sequence in sequences}.items():
            inputs = self._inputs(sequence.tokens[: sequence.answer_start], sequence.images)
            output = self.model.generate(**inputs, attention_mask=torch.ones_like(inputs["input_ids"]), use_cache=True)
            answers[prompt] = output[0, sequence.answer_start :].tolist()
        return Reading(self.score(sequences), answers)
