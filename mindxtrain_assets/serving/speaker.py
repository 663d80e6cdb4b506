"""A model in this process that answers conversations, with or without its training."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.engine.plan import Execution
from mindxtrain_assets.packing.chat import ChatEncoder
from mindxtrain_assets.serving.merged import is_adapter

Turns = Sequence[dict[str, str]]


class Speaker:
    """An adapter is switched off for the base model's answers, so that one copy of the weights serves both."""

    def __init__(self, base: Path, checkpoint: Path | None, execution: Execution, trusted: bool = False) -> None:
        from mindxtrain_assets.engine.loading import load_model

        self._load = lambda folder: load_model(folder, execution, trusted)
        self._folders = {False: base, True: checkpoint or base}
        self._models: dict[Path, Any] = {}
        self.encoder = ChatEncoder(base, trusted)

    def _model(self, is_trained: bool) -> Any:
        base, trained = self._folders[False], self._folders[True]
        folder = trained if is_adapter(trained) else self._folders[is_trained]
        if folder not in self._models and is_adapter(folder):
            from peft import PeftModel

            try:
                self._models[folder] = PeftModel.from_pretrained(self._load(base), folder).eval()
            except (OSError, ValueError, RuntimeError, TypeError) as error:
                raise InputError(f"{folder} does not load on the recipe's model: {first_line(error)}") from None
        elif folder not in self._models:
            self._models[folder] = self._load(folder)
        return self._models[folder]

    def answer(self, conversations: Sequence[Turns], is_trained: bool, new_tokens: int, **decoding: Any) -> list[str]:
        """Greedy, unless `decoding` says otherwise. One at a time, since padding would count toward penalties."""
        import torch
        from jinja2 import TemplateError

        model, tokenizer, answers = self._model(is_trained), self.encoder.tokenizer, []
        settings = {"do_sample": False, "repetition_penalty": 1.0, "use_cache": True} | decoding
        context = getattr(model.config, "max_position_embeddings", None) or 1 << 30
        for turns in conversations:
            try:
                asked = tokenizer.apply_chat_template(list(turns), add_generation_prompt=True, return_tensors="pt")
            except TemplateError as error:
                raise InputError(f"The chat template refuses the conversation: {first_line(error)}") from None
            if (length := asked["input_ids"].shape[1]) >= context:
                raise InputError(f"The conversation has {length} tokens, and the model takes {context}. Shorten it.")
            is_off = not is_trained and hasattr(model, "disable_adapter")
            with torch.no_grad(), model.disable_adapter() if is_off else nullcontext():
                made = model.generate(
                    **asked.to(model.device),
                    max_new_tokens=min(new_tokens, context - length),
                    eos_token_id=self.encoder.stop_tokens,
                    pad_token_id=self.encoder.end_token,
                    **settings,
                )
            answers.append(self.encoder.decode(made[0, length:].tolist()).strip())
        return answers
