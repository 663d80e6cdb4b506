"""How one answer is scored against the references of its prompt."""

import json
import math
from difflib import SequenceMatcher
from typing import Any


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


def _same(given: Any, expected: Any) -> bool:
    if type(given) in (int, float) and type(expected) in (int, float) and float in (type(given), type(expected)):
        return max(abs(given), abs(expected)) < 1e300 and math.isclose(given, expected, rel_tol=1e-9)
    return type(given) is type(expected) and bool(given == expected)


def matching_fields(answer: str, references: list[str]) -> dict[str, bool]:
    """Which fields are right, against the one JSON reference that the answer comes closest to."""
    given = parse_object(answer) or {}
    marks = [
        {key: key in given and _same(given[key], value) for key, value in expected.items()}
        for expected in filter(None, map(parse_object, references))
    ]
    return max(marks, key=lambda fields: sum(fields.values()) / len(fields), default={})


def score_answer(answer: str, references: list[str]) -> dict[str, float]:
    """JSON metrics where a reference is a JSON object, and text similarity where none is."""
    fields = matching_fields(answer, references)
    if not fields:
        ratios = (SequenceMatcher(None, answer.split(), text.split(), autojunk=False).ratio() for text in references)
        return {"text_similarity": max(ratios)}
    given = parse_object(answer) or {}
    right_keys = any(given.keys() == expected.keys() for expected in filter(None, map(parse_object, references)))
    return {"valid_json": float(right_keys), "field_accuracy": sum(fields.values()) / len(fields)}
