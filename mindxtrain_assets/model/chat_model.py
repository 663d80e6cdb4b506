"""A model in this process that answers conversations, with or without its training."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.model.encoding.chat import ChatEncoder, Unencodable
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.merged import is_adapter

Turns = Sequence[dict[str, str]]


class ChatModel:
    """An adapter is switched off for the base model's answers, so that one copy of the weights serves both."""

    def __init__(self, base: Path, checkpoint: Path | None, execution: Execution, trusted: bool = False) -> None:
        self._base, self._trained, self._options = base, checkpoint or base, (execution, trusted)
        self._models: dict[Path, Any] = {}
        self._encoders = {False: ChatEncoder(base, trusted), True: ChatEncoder(base, trusted, checkpoint)}

    def _model(self, is_trained: bool) -> Any:
        from mindxtrain_assets.model.engine.loading import load_adapted, load_model

        is_adapted = self._trained != self._base and is_adapter(self._trained)
        folder = self._trained if is_trained or is_adapted else self._base
        if folder not in self._models:
            self._models[folder] = (
                load_adapted(self._base, folder, *self._options) if is_adapted else load_model(folder, *self._options)
            )
        return self._models[folder]

    def answer(self, conversations: Sequence[Turns], is_trained: bool, new_tokens: int, **decoding: Any) -> list[str]:
        """Greedy, unless `decoding` says otherwise. One at a time, since padding would count toward penalties."""
        import torch

        model, encoder, answers = self._model(is_trained), self._encoders[is_trained], []
        settings = {"do_sample": False, "use_cache": True} | decoding
        context = getattr(model.config, "max_position_embeddings", None) or 1 << 30
        for turns in conversations:
            try:
                asked = torch.tensor([encoder.prompt_tokens(list(turns))], device=model.device)
            except Unencodable as error:
                raise InputError(f"The conversation cannot be asked: {error}") from None
            if (length := asked.shape[1]) >= context:
                raise InputError(f"The conversation has {length} tokens, and the model takes {context}. Shorten it.")
            is_off = not is_trained and hasattr(model, "disable_adapter")
            with torch.no_grad(), model.disable_adapter() if is_off else nullcontext():
                made = model.generate(
                    input_ids=asked,
                    attention_mask=torch.ones_like(asked),
                    max_new_tokens=min(new_tokens, context - length),
                    eos_token_id=encoder.stop_tokens,
                    pad_token_id=encoder.end_token,
                    **settings,
                )
            answers.append(encoder.decode(made[0, length:].tolist()).strip())
        return answers
