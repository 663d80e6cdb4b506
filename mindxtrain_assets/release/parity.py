"""Whether a server answers a hold-out prompt as the checkpoint does.

Equal text settles it. Rounding may tip a near tie, after which the texts part for good; so otherwise the checkpoint
scores the server's answer, each token of which must be close to its own first choice.
"""

from collections.abc import Callable
from typing import Any

from mindxtrain_assets.clients.http import chat
from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.data.conversation import images_in
from mindxtrain_assets.metrics.answers import without_reasoning
from mindxtrain_assets.metrics.report import SAMPLES
from mindxtrain_assets.model.encoding.tokenizers import template_in
from mindxtrain_assets.model.encoding.tool_template import has_prelude
from mindxtrain_assets.release.candidate import ReleaseCandidate
from mindxtrain_assets.release.merging import on_the_cpu

NEW_TOKENS = 32
NATS, QUANTIZED_NATS = 0.5, 2.0
_WITHOUT_A_HOLDOUT = [{"role": "user", "content": "Introduce yourself in one sentence."}]
_HARD_TO_SPLIT = 'It\'s 12345.6 €,  naïve 日本語 🙂!\n\n\t{"a": [1, -2]}'


def _sample(candidate: ReleaseCandidate) -> dict[str, Any] | None:
    """One that base model and checkpoint begin to answer differently, if there is one."""
    path = candidate.folder / "eval" / SAMPLES
    samples = [
        sample
        for sample in (read_jsonl(path) if path.is_file() else ())
        if sample["messages"] and sample["messages"][-1]["role"] == "user" and not images_in(sample["messages"])
    ]
    return max(samples, key=lambda each: each["new"]["text"][:24] != each["base"]["text"][:24], default=None)


def _is_start_of(answer: str, stored: str) -> bool:
    """Either may have been cut. Bytes that make no character are replaced by some servers, and dropped by others."""
    answer, stored = (without_reasoning(text).replace("\ufffd", "").strip() for text in (answer, stored))
    shorter, longer = sorted((answer, stored), key=len)
    return bool(shorter) and longer.startswith(shorter) and len(shorter) >= min(len(longer), NEW_TOKENS)


def is_what_remains_of(answer: str, own: str) -> bool:
    """Where a model writes bytes that make no character, ollama also drops the tokens that it held back with them."""
    left = iter(readable := own.replace("\ufffd", ""))
    return readable != own and len(answer) > len(readable) / 2 and all(letter in left for letter in answer)


def _worst_gap(candidate: ReleaseCandidate, messages: list[dict[str, Any]], answer: str) -> float:
    import torch

    from mindxtrain_assets.model.encoding.chat import ChatEncoder
    from mindxtrain_assets.model.engine.loading import load_trained

    trusted, checkpoint = candidate.recipe.model.trust_remote_code, candidate.checkpoint
    encoder = ChatEncoder(candidate.base, trusted, checkpoint)
    asked = encoder.prompt_tokens(messages)
    model = load_trained(candidate.base, checkpoint, on_the_cpu(candidate.base), trusted)

    def gap(text: str) -> float:
        made = encoder.tokenizer(text, add_special_tokens=False)["input_ids"] or [encoder.end_token]
        with torch.no_grad():
            logits_TV = model(torch.tensor([asked + made])).logits[0, len(asked) - 1 : -1].float()
        return float((logits_TV.max(-1).values - logits_TV[range(len(made)), made]).max())

    with torch.no_grad():
        own = model.generate(
            torch.tensor([asked]),
            max_new_tokens=NEW_TOKENS,
            do_sample=False,
            repetition_penalty=1.0,
            eos_token_id=encoder.stop_tokens,
        )
    expected = encoder.decode(own[0, len(asked) :].tolist())
    if _is_start_of(answer, expected) or is_what_remains_of(answer, expected):
        return 0.0
    return min(gap(answer), gap(f" {answer}"))  # Some servers strip the answer.


def check_parity(candidate: ReleaseCandidate, base_url: str, model: str, key: str = "", timeout: float = 300) -> str:
    """Says how it agreed."""
    sample = _sample(candidate)
    messages = sample["messages"] if sample else _WITHOUT_A_HOLDOUT
    body = {"model": model, "messages": messages, "temperature": 0, "max_tokens": NEW_TOKENS}
    if has_prelude(template_in(candidate.checkpoint)):  # Its calls would be taken out of the text.
        body["tool_choice"] = "none"
    answer, reply = chat(base_url, body, key, timeout)
    message = reply["choices"][0]["message"]
    if thought := message.get("reasoning") or message.get("reasoning_content"):
        answer = f"<think>{thought}</think>{answer}" if answer else f"<think>{thought}"
    what = f"the hold-out prompt {sample['id']}" if sample else "a fixed prompt, as there is no hold-out"
    own, other = ("base", "new") if candidate.is_base else ("new", "base")
    if sample and _is_start_of(answer, sample[own]["text"]):
        return f"equal on {what}"
    if sample and _is_start_of(answer, sample[other]["text"]):
        how = f"it answers as the {'base' if other == 'base' else 'trained'} model does"
    else:
        gap, most = _worst_gap(candidate, messages, answer), QUANTIZED_NATS if candidate.is_quantized else NATS
        if gap <= most:
            return f"within {gap:.2f} nats on {what}"
        how = f"a token is {gap:.1f} nats below the checkpoint's choice" if answer else "its answer is empty"
    raise StageError(f"The server does not answer as {candidate.name} does: on {what}, {how}. Check its arguments.")


def check_tokens(candidate: ReleaseCandidate, ask: Callable[[list[dict[str, Any]]], list[int] | int]) -> None:
    """For a server with a tokenizer and a template engine of its own. `ask` gives a prompt's tokens, or their count."""
    from mindxtrain_assets.model.encoding.chat import ChatEncoder

    encoder = ChatEncoder(candidate.base, candidate.recipe.model.trust_remote_code, candidate.checkpoint)
    turns = [("user", "Hello"), ("assistant", "Hello. What is it?"), ("user", _HARD_TO_SPLIT)]
    probes = {"a fixed conversation": [{"role": role, "content": text} for role, text in turns]}
    if (sample := _sample(candidate)) and all(each.keys() == {"role", "content"} for each in sample["messages"]):
        probes[f"the hold-out prompt {sample['id']}"] = sample["messages"]
    for what, messages in probes.items():
        own = encoder.prompt_tokens(messages)
        if ask(messages) not in (own, len(own)):
            raise StageError(f"The server makes other tokens of {what} than training did. Use --to local.")
