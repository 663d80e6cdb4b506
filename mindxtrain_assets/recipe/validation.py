"""Turns a tree of text into a Recipe, or into errors that name the place, the key and the fix."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import suggest
from mindxtrain_assets.recipe.methods import BUILT_IN_REWARDS
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.recipe.yaml_tree import Location

# What other trainers call our keys; spelling alone would not find these.
_KNOWN_AS = {
    "learning_rate": "train.optimizer.lr",
    "num_epochs": "train.schedule.epochs",
    "num_train_epochs": "train.schedule.epochs",
    "batch_size": "train.batch.per_device",
    "micro_batch_size": "train.batch.per_device",
    "gradient_accumulation_steps": "train.batch.grad_accum",
    "max_length": "data.seq_len",
    "max_seq_length": "data.seq_len",
    "sequence_len": "data.seq_len",
    "base_model": "model.name",
    "rank": "train.method.r",
    "lora_r": "train.method.r",
    "lora_alpha": "train.method.alpha",
}
# Pydantic turns text into numbers everywhere but in a list of allowed values.
_NUMBERED_CHOICES = (("hardware", "gpus"), ("train", "method", "quant_bits"))


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _keys(kind, f"{prefix}{name}.")


@cache
def all_keys() -> tuple[str, ...]:
    return tuple(dict.fromkeys(_keys(Recipe)))


def _nearest(dotted: str) -> str:
    parent, _, word = dotted.rpartition(".")
    if dotted in all_keys():
        return " It belongs to another train.method.kind."
    if word.lower() in _KNOWN_AS:
        return f" Did you mean {_KNOWN_AS[word.lower()]}?"
    if elsewhere := [key for key in all_keys() if key.rpartition(".")[2] == word.lower()]:
        return f" Did you mean {' or '.join(elsewhere)}?"
    siblings = [key.rpartition(".")[2] for key in all_keys() if key.rpartition(".")[0] == parent]
    return suggest(word, siblings) or f" The keys here are {', '.join(siblings)}."


def _explain(fault: ErrorDetails, dotted: str) -> str:
    match fault["type"]:
        case "extra_forbidden":
            return f"unknown key.{_nearest(dotted)}"
        case "missing":
            return "required, but missing. Add it."
        case "union_tag_not_found":
            return "needs a kind, such as kind: lora."
        case "model_type" | "model_attributes_type" | "dict_type":
            return "should hold indented `key: value` lines."
        case "tuple_type":
            return "should be a list, such as [a, b]."
        case "string_pattern_mismatch" if dotted.startswith("train.method.rewards"):
            return f"is not a reward. Use {', '.join(BUILT_IN_REWARDS)} or FILE.py:FUNCTION."
        case "value_error":
            return str(fault["ctx"]["error"])
    given = fault["input"]
    shown = f", not {redact(given)[:60]!r}" if isinstance(given, str) else ""
    return f"{fault['msg'].removeprefix('Input ')}{shown}."


def validate(tree: dict[str, Any], place: Callable[[Location], str]) -> Recipe:
    for *parents, leaf in _NUMBERED_CHOICES:
        section: Any = tree
        for parent in parents:
            section = section.get(parent) if isinstance(section, dict) else None
        if isinstance(section, dict) and str(section.get(leaf)).isdecimal():
            section[leaf] = int(section[leaf])
    try:
        return Recipe.model_validate(tree)
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            at = fault["loc"]
            if at[:2] == ("train", "method"):
                at = at[:2] + at[3:]  # Pydantic puts the method's kind into the location.
            dotted = ".".join(map(str, at))
            lines.append(f"{place(at)}: {dotted}: {_explain(fault, dotted)}")
        raise InputError("\n".join(lines)) from None
