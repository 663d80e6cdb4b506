"""Holds what we merge or export against what stock Transformers and PEFT make of the same files."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.model.encoding.chat import ChatEncoder

# How far logits may move, as a share of their spread. Merging SmolLM2-135M moves them by 2e-6, or 0.03 in bfloat16.
FLOAT32_GAP, HALF_GAP = 0.01, 0.3
_CHATS = (
    [("user", "What is 2 + 2?")],
    [("user", " Traduis « café ».\n"), ("assistant", '{"a": [1, 2]}'), ("user", "And\n\n  then?")],
)


@torch.no_grad()
def probe_logits(model: Any) -> Tensor:
    """The logits of three fixed prompts, whose tokens span the vocabulary."""
    vocabulary = model.config.get_text_config().vocab_size
    tokens_BT = torch.randint(vocabulary, (3, 8), generator=torch.Generator().manual_seed(0))
    logits_BTV: Tensor = model(input_ids=tokens_BT.to(model.device), use_cache=False).logits
    return logits_BTV.flatten(0, 1).float().cpu()


def logits_differ(model: Any, expected_TV: Tensor) -> bool:
    """Compares logits at the median position, as rounding may send a single token to another expert."""
    gap_T = (probe_logits(model) - expected_TV).std(-1) / expected_TV.std(-1).clamp(min=1e-6)
    return not gap_T.median() <= (FLOAT32_GAP if model.dtype == torch.float32 else HALF_GAP)


def check_saved_chat(folder: Path, encoder: ChatEncoder, trust_remote_code: bool) -> None:
    """A saved model must render chats to the encoder's tokens, and stop at each of its stop tokens."""
    saved = ChatEncoder(folder, trust_remote_code, date=encoder.date)
    for turns in _CHATS:
        messages = [{"role": role, "content": text} for role, text in turns]
        if saved.prompt_tokens(messages) != encoder.prompt_tokens(messages):
            raise StageError(
                f"Transformers reads the tokenizer in {folder} otherwise than the one that it was saved from. "
                "Save the model's tokenizer again with this version of Transformers."
            )
    if (stops := GenerationConfig.from_pretrained(folder).eos_token_id) != encoder.stop_tokens:
        raise StageError(f"{folder} would stop at the tokens {stops}, and the model stops at {encoder.stop_tokens}.")
