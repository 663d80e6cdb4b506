"""How an answer's tool calls are scored against those of its references. Calls of one turn may come in any order."""

from collections.abc import Sequence
from typing import Any

from mindxtrain_assets.metrics.answers import is_same, text_similarity
from mindxtrain_assets.metrics.metric import Answer, Call, Mark


def tools_in(calls: Sequence[Call]) -> str:
    """The names as one text, which is the turn's class. Empty without a call."""
    return " + ".join(sorted(str(call["name"]) for call in calls))


def _is_equal(given: Any, expected: Any) -> bool:
    if isinstance(given, dict) and isinstance(expected, dict):
        return given.keys() == expected.keys() and all(_is_equal(given[key], expected[key]) for key in given)
    if isinstance(given, list) and isinstance(expected, list):
        return len(given) == len(expected) and all(map(_is_equal, given, expected))
    return is_same(given, expected)


def _are_equal(given: Sequence[Call], expected: Sequence[Call]) -> bool:
    waiting = list(given)
    for call in expected:
        if (found := next((number for number, each in enumerate(waiting) if _is_equal(each, call)), None)) is None:
            return False
        del waiting[found]
    return not waiting


def _expected(answer: Answer) -> list[Sequence[Call]]:
    """The references that call a tool. None of them is expected of an answer that rightly calls none."""
    may_call_none = not all(answer.reference_calls)
    return [] if may_call_none and not answer.calls else list(filter(None, answer.reference_calls))


def right_tool(answer: Answer) -> float | None:
    return tools_in(answer.calls) in map(tools_in, expected) if (expected := _expected(answer)) else None


def right_arguments(answer: Answer) -> float | None:
    return any(_are_equal(answer.calls, each) for each in expected) if (expected := _expected(answer)) else None


def needless_call(answer: Answer) -> float | None:
    return None if _expected(answer) else bool(answer.calls)


def reply_similarity(answer: Answer) -> float | None:
    return None if any(answer.reference_calls) else text_similarity(answer)


def true_tool(answer: Answer) -> str | None:
    given, expected = tools_in(answer.calls), list(map(tools_in, _expected(answer)))
    return given if given in expected else next(iter(expected), None)


def tool_marks(answer: Answer) -> list[Mark]:
    return [(tool, tool == tools_in(answer.calls), 1)] if (tool := true_tool(answer)) else []
