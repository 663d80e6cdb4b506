"""`train.kl_to_base`: keeps the model's predictions on general text near those of the base model.

The base model writes that text itself, so none is shipped or stored, and none is the gate's. Each step takes one short
text. The whole predicted distribution is the target, which says far more than the one token that was sampled.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.decoding.decoder import Decoder, Request
from mindxtrain_assets.model.engine.trees import TreeRunner

TOKENS, MOST_TEXTS = 64, 128


@contextmanager
def _without_adapter(model: Any) -> Iterator[None]:
    """The fused layers know no switch for it, so its second factors are zero for a while."""
    factors = [each for name, each in model.named_parameters() if "lora_B" in name or "lora_embedding_B" in name]
    kept = [factor.detach().clone() for factor in factors]
    for factor in factors:
        factor.data.zero_()
    try:
        yield
    finally:
        for factor, own in zip(factors, kept, strict=True):
            factor.data.copy_(own)


def _sampled(decoder: Decoder, encoder: ChatEncoder, count: int, seed: int) -> list[tuple[int, ...]]:
    """Each begins as a document does, and goes on as plain text that the tokenizer was given."""
    generator, control = torch.Generator().manual_seed(seed), torch.tensor(encoder.control_tokens, dtype=torch.long)
    known = len(encoder.tokenizer)  # It counts its vocabulary each time.

    def choose(logits_V: Tensor) -> int:
        allowed_V = logits_V[:known].cpu().index_fill(0, control, -torch.inf)
        return int(torch.multinomial(allowed_V.softmax(-1), 1, generator=generator))

    def continued(prompts: list[list[int]], most: int) -> list[list[int]]:
        requests = [decoder.add(Request(prompt, most, choose=choose)) for prompt in prompts]
        decoder.finish()
        return [request.answer for request in requests]

    opening = encoder.tokenizer("")["input_ids"][:1]
    starts = [opening + first for first in continued([encoder.text_start] * count, 1)]
    return [(*start, *rest) for start, rest in zip(starts, continued(starts, TOKENS), strict=True)]


class KlPenalty:
    def __init__(self, runner: TreeRunner, encoder: ChatEncoder, weight: float, steps: int, seed: int) -> None:
        self.runner, self.weight, count = runner, weight, min(steps, MOST_TEXTS)
        decoder = Decoder(runner, count * (TOKENS + 4), runner.execution.pack_tokens, speculates=False)
        runner.model.eval()
        with _without_adapter(runner.model):
            self.texts = [Sequence("", tokens, 1) for tokens in _sampled(decoder, encoder, count, seed)]
            self.hidden = [decoder.read([text.tokens[:-1]], [0]) for text in self.texts]

    def backward(self, step: int, scale: float) -> None:
        """Adds the gradient of the mean divergence on one text, times the weight and the loss scale."""
        text, teacher_UD = self.texts[at := step % len(self.texts)], self.hidden[at]
        self.runner.backward_toward(teacher_UD, text, text.answer_length / self.weight / scale)
