"""One request at a time through Transformers' `generate`, for architectures that the shared decoder cannot run."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from mindxtrain_assets.model.encoding.images import ImageEncoder
from mindxtrain_assets.model.engine.decoding.decoder import Request
from mindxtrain_assets.model.engine.isolated import model_inputs
from mindxtrain_assets.release.server.choice import PicturedRequest


class StockDecoder:
    """A step is a whole answer. After each token it calls `grew`, which says whether to go on."""

    def __init__(self, model: Any, image_encoder: ImageEncoder, grew: Callable[[Request], bool]) -> None:
        self.model, self.image_encoder, self.grew = model, image_encoder, grew
        self.requests: list[Request] = []
        model.generation_config = GenerationConfig(pad_token_id=0)  # It has no end tokens, as each request has its own.

    def add(self, request: Request) -> Request:
        self.requests.append(request)
        return request

    def _inputs(self, request: Request) -> dict[str, Tensor]:
        images = request.images if isinstance(request, PicturedRequest) else ()
        inputs = model_inputs(self.model, self.image_encoder, [list(request.prompt)], images)
        return inputs | {"attention_mask": torch.ones_like(inputs["input_ids"])}

    @torch.no_grad()
    def step(self) -> list[Request]:
        request = self.requests.pop(0)

        def choose(_: Tensor, logits_BV: Tensor) -> Tensor:
            request.answer.append(request.choose(logits_BV[0]) if request.choose else int(logits_BV[0].argmax()))
            only_BV = torch.full_like(logits_BV, -torch.inf)
            only_BV[0, request.answer[-1]] = 0
            return only_BV

        def is_over(tokens_BT: Tensor, *_: Any, **__: Any) -> Tensor:
            return tokens_BT.new_full((1,), not self.grew(request), dtype=torch.bool)

        self.model.generate(
            **self._inputs(request),
            max_new_tokens=request.most,
            do_sample=False,
            use_cache=True,
            logits_processor=[choose],
            stopping_criteria=[is_over],
        )
        return []
