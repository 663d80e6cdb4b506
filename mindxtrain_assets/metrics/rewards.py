"""Reward functions for grpo and gspo: each maps an answer, its reference and its prompt to a number."""

import inspect
import math
import re
import runpy
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from pathlib import Path

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.hashing import digest_file, digest_json
from mindxtrain_assets.metrics.answers import matching_fields, without_reasoning
from mindxtrain_assets.recipe.methods import Method
from mindxtrain_assets.recipe.user_functions import call_users

Reward = Callable[[str, str, str], float]
_NUMBER = re.compile(r"(?<![\d.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}")


def _final(text: str) -> str:
    marked = text.rpartition("####")[2] if "####" in text else (_BOXED.findall(text) or [text])[-1]
    return " ".join(marked.casefold().split()).strip(" .$")


def exact_answer(answer: str, reference: str, prompt: str) -> float:
    """Compares what follows `####` or stands in `\\boxed{}`, or else all. For a number, the answer's last counts."""
    given, expected = _final(answer), _final(reference)
    if not _NUMBER.fullmatch(expected):
        return float(given == expected)
    numbers = _NUMBER.findall(given)
    return float(bool(numbers) and Decimal(numbers[-1].replace(",", "")) == Decimal(expected.replace(",", "")))


def json_fields(answer: str, reference: str, prompt: str) -> float:
    """The share of the reference's fields that the answer has right."""
    fields = matching_fields(answer, [reference])
    return sum(fields.values()) / len(fields) if fields else 0.0


def reward_files(method: Method) -> list[Path]:
    return [Path(name.rpartition(":")[0]) for name in method.reward_names if ":" in name]


def reward_digests(method: Method) -> dict[str, str]:
    files = reward_files(method)
    return {"the reward functions": digest_json([digest_file(path) for path in files])} if files else {}


def _users_own(name: str) -> Reward:
    path, _, function = name.rpartition(":")
    try:
        found = runpy.run_path(path)[function]
        inspect.signature(found).bind("answer", "reference", "prompt")
    except Exception as error:  # The file is the user's code.
        raise InputError(
            f"train.method.rewards: cannot load {name}: {type(error).__name__}: {first_line(error)}. "
            f"The file must define {function}(answer, reference, prompt)."
        ) from None

    def checked(answer: str, reference: str, prompt: str) -> float:
        value = call_users(f"train.method.rewards: {name}", "an answer", found, answer, reference, prompt)
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"train.method.rewards: {name} must return a finite number, not {type(value).__name__}.")
        return float(value)

    return checked


def load_rewards(method: Method) -> dict[str, Reward]:
    """The method's reward functions, by their short names. They see answers without a leading <think> block."""

    def named(name: str) -> Reward:
        reward = {"exact_answer": exact_answer, "json_fields": json_fields}.get(name) or _users_own(name)
        return lambda answer, reference, prompt: reward(without_reasoning(answer), without_reasoning(reference), prompt)

    short = [name.rpartition(":")[2] for name in method.reward_names]
    if len(set(short)) < len(short):
        raise InputError("train.method.rewards: two functions have the same name. Rename or remove one.")
    return dict(zip(short, map(named, method.reward_names), strict=True))
