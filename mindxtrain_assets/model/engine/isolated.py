"""Unpacked rows through the model's own code: right for any architecture, and the tests' reference."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import GenerationConfig

from mindxtrain_assets.model.encoding.images import ImageEncoder
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.architectures import PADDING_SAFE
from mindxtrain_assets.model.engine.balancing import balancing_weight
from mindxtrain_assets.model.engine.runner import Prompt, Reading, answer_tokens, prompt_of

BATCH_ROWS, BATCH_TOKENS = 32, 32768


def model_inputs(
    model: Any, encoder: ImageEncoder, rows: list[list[int]], images: tuple[str, ...]
) -> dict[str, Tensor]:
    inputs = {"input_ids": torch.tensor(rows)}
    if images:
        is_image = inputs["input_ids"] == model.config.image_token_id
        inputs |= encoder.pixel_inputs(images) | {"mm_token_type_ids": is_image.int()}
    return {name: tensor.to(model.device) for name, tensor in inputs.items()}


class IsolatedRunner:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.image_encoder = ImageEncoder(Path(model.name_or_path))

    def _loss(self, sequence: Sequence, balancing: float = 0) -> Tensor:
        length = sequence.answer_length
        inputs = model_inputs(self.model, self.image_encoder, [list(sequence.tokens[:-1])], sequence.images)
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

    def freeze(self, releases_weights: bool = False, learns: bool = False) -> None:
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
        answers: dict[Prompt, list[int]] = {}
        for batch in self._batches({prompt_of(sequence): sequence for sequence in sequences}.values(), new_tokens):
            answers.update(zip(map(prompt_of, batch), self._answers(batch, stop), strict=True))
        return Reading(self.score(sequences), answers)

    def _batches(self, sequences: Iterable[Sequence], new_tokens: int) -> Iterator[list[Sequence]]:
        """Longest first. Prompts of unlike length share a batch only where padding is known to change nothing."""
        may_pad, batch = self.model.config.model_type in PADDING_SAFE, list[Sequence]()
        for sequence in sorted(sequences, key=lambda sequence: -sequence.answer_start):
            width = (batch[0] if batch else sequence).answer_start
            is_full = len(batch) == BATCH_ROWS or (len(batch) + 1) * (width + new_tokens) > BATCH_TOKENS
            if batch and (is_full or not (may_pad or sequence.answer_start == width)):
                yield batch
                batch = []
            batch.append(sequence)
        if batch:
            yield batch

    def _answers(self, batch: list[Sequence], stop: Collection[int]) -> Iterator[list[int]]:
        width = batch[0].answer_start
        padded = [[min(stop)] * (width - sequence.answer_start) + sequence.prompt for sequence in batch]
        images = tuple(image for sequence in batch for image in sequence.images)
        inputs = model_inputs(self.model, self.image_encoder, padded, images)
        mask_BT = torch.arange(width, 0, -1) <= torch.tensor([[sequence.answer_start] for sequence in batch])
        output = self.model.generate(**inputs, attention_mask=mask_BT.long().to(self.model.device), use_cache=True)
        for answer in output[:, width:].tolist():
            yield answer[: next((at + 1 for at, token in enumerate(answer) if token in stop), None)]
