"""What an exported Axolotl config names: readers of rows, and the built-in rewards as TRL calls them."""

from collections.abc import Callable
from typing import Any

from mindxtrain_assets.data.reading.forms import to_conversation
from mindxtrain_assets.metrics import rewards
from mindxtrain_assets.metrics.answers import without_reasoning
from mindxtrain_assets.recipe.data import NO_FIELDS

Row = dict[str, Any]


def prompts(*_: Any, **__: Any) -> Callable[..., Row]:
    def read(row: Row, tokenizer: Any = None) -> Row:
        *asked, answer = to_conversation(dict(row), NO_FIELDS)[0]["messages"]
        return {"prompt": asked, "reference": answer["content"]}

    return read


def judged(*_: Any, **__: Any) -> Callable[..., Row]:
    def read(row: Row, tokenizer: Any) -> Row:
        *asked, answer = (conversation := to_conversation(dict(row), NO_FIELDS)[0])["messages"]
        prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True, tokenize=False)
        return {"prompt": prompt, "completion": answer["content"], "label": "label" not in conversation}

    return read


def _scores(reward: rewards.Reward, completions: list[Any], references: list[str]) -> list[float]:
    answers = (without_reasoning(completion[-1]["content"]) for completion in completions)
    return [reward(answer, reference, "") for answer, reference in zip(answers, references, strict=True)]


def exact_answer(prompts: list[Any], completions: list[Any], reference: list[str], **_: Any) -> list[float]:
    return _scores(rewards.exact_answer, completions, reference)


def json_fields(prompts: list[Any], completions: list[Any], reference: list[str], **_: Any) -> list[float]:
    return _scores(rewards.json_fields, completions, reference)
