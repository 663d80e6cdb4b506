"""How an answer in JSON, in text or as a label is scored against the references of its prompt."""

import json
import math
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any

from mindxtrain_assets.metrics.metric import Answer, Mark


def without_reasoning(text: str) -> str:
    """Qwen3's template opens every answer with a <think> block, which a server would take off."""
    return text.partition("</think>")[2].lstrip() if text.lstrip().startswith("<think>") else text


def _refuse(constant: str) -> None:
    raise ValueError(constant)


def parse_object(text: str) -> dict[str, Any] | None:
    """The whole text as one JSON object. Prose or code fences around it do not count."""
    try:
        value = json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and value else None


def is_same(given: Any, expected: Any) -> bool:
    if type(given) in (int, float) and type(expected) in (int, float) and float in (type(given), type(expected)):
        return max(abs(given), abs(expected)) < 1e300 and math.isclose(given, expected, rel_tol=1e-9)
    return type(given) is type(expected) and bool(given == expected)


def matching_fields(answer: str, references: Iterable[str]) -> dict[str, bool]:
    """Which fields are right, against the one JSON reference that the answer comes closest to."""
    given = parse_object(answer) or {}
    marks = [
        {key: key in given and is_same(given[key], value) for key, value in expected.items()}
        for expected in filter(None, map(parse_object, references))
    ]
    return max(marks, key=lambda fields: sum(fields.values()) / len(fields), default={})


def _json_references(answer: Answer) -> list[dict[str, Any]]:
    return list(filter(None, map(parse_object, answer.references)))


def valid_json(answer: Answer) -> float | None:
    expected, given = _json_references(answer), parse_object(answer.text) or {}
    return any(given.keys() == each.keys() for each in expected) if expected else None


def field_accuracy(answer: Answer) -> float | None:
    fields = matching_fields(answer.text, answer.references)
    return sum(fields.values()) / len(fields) if fields else None


def text_similarity(answer: Answer) -> float | None:
    if _json_references(answer):
        return None
    words = answer.text.split()
    return max(SequenceMatcher(None, words, text.split(), autojunk=False).ratio() for text in answer.references)


def true_and_given_label(answer: Answer) -> tuple[str, str]:
    """Where the corpus gives a prompt several labels, any of them is right."""
    given, labels = answer.text.strip(), [text.strip() for text in answer.references]
    return given if given in labels else labels[0], given


def accuracy(answer: Answer) -> float:
    true, given = true_and_given_label(answer)
    return true == given


def f1_marks(answer: Answer) -> list[Mark]:
    """A label's F1 is twice its hits, over how often it is true plus how often it is given."""
    true, given = true_and_given_label(answer)
    return [(true, 2, 2)] if true == given else [(true, 0, 1), (given, 0, 1)]
