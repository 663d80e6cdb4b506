"""One sequence at a time through the model's own code: right for any architecture, and the tests' reference."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import GenerationConfig

from mindxtrain_assets.engine.runner import Reading, answer_tokens, prompt_of
from mindxtrain_assets.packing.tree import Sequence


class IsolatedRunner:
    def __init__(self, model: Any) -> None:
        self.model = model

    def _loss(self, sequence: Sequence) -> Tensor:
        tokens_T = torch.tensor(sequence.tokens, device=self.model.device)
        length = sequence.answer_length
        logits = self.model(input_ids=tokens_T[None, :-1], logits_to_keep=length, use_cache=False).logits
        return cross_entropy(logits[0, -length:].float(), tokens_T[-length:], reduction="sum")

    def backward(self, sequences: list[Sequence]) -> Tensor:
        count = answer_tokens(sequences)
        total = torch.zeros((), device=self.model.device)
        for sequence in sequences:
            loss = self._loss(sequence) / count
            loss.backward()
            total += loss.detach()
        return total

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
        for prompt in dict.fromkeys(map(prompt_of, sequences)):
            tokens = torch.tensor([prompt], device=self.model.device)
            output = self.model.generate(tokens, attention_mask=torch.ones_like(tokens), use_cache=True)
            answers[prompt] = output[0, len(prompt) :].tolist()
        return Reading(self.score(sequences), answers)
