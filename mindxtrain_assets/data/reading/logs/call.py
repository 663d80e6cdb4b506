"""One logged call of a model, whichever program logged it."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from mindxtrain_assets.data.reading.fields import Row, parsed
from mindxtrain_assets.data.reading.keys import key_of

FAILED, NO_CALL, UNJUDGED = "failed call", "no model call", "unjudged"
"""Why a line of a log is no row. These are no faults of the file."""
REASONS = {
    FAILED: "the call failed, or its answer was cut off",
    NO_CALL: "it logs something other than a chat with a model",
    UNJUDGED: "our own model gave this answer, and nobody has judged it",
}
LEAST_GOOD = 0.5
"""An answer with a lower score is undesirable."""
_CUT_OFF = ("length", "max_tokens", "content_filter", "error", "incomplete", "failed", "cancelled")


@dataclass(frozen=True)
class Metadata:
    time: str | None = None
    """In UTC, without a zone."""
    user: str | None = None
    session: str | None = None
    model: str | None = None
    score: float | None = None
    call: str | None = None
    """The gateway's id for it, which stays the same whatever feedback makes of the row."""

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Call:
    row: Row = field(default_factory=dict)
    """In one of the row forms."""
    metadata: Metadata = field(default_factory=Metadata)
    cause: str | None = None
    """Set where it has no row."""
    response_id: str | None = None
    continues: str | None = None
    """The Responses API leaves out the turns of the response that it continues."""


@dataclass(frozen=True)
class LogFormat:
    read: Callable[[Row], Call | None]
    """Takes a row with plain keys. Returns None for one of another format."""
    parts: Callable[[Row], list[Any] | None] = lambda _: None
    """Where a row holds several records, those."""


def mapping(value: Any) -> Row:
    """An object, or JSON text of one, with plain keys. Empty for anything else."""
    inner = parsed(value)
    return {key_of(str(key)): each for key, each in inner.items()} if isinstance(inner, dict) else {}


def listed(value: Any) -> list[Any]:
    return inner if isinstance(inner := parsed(value), list) else []


def first(row: Mapping[str, Any], *paths: str) -> Any:
    """The first value that is set, by dotted paths."""
    for path in paths:
        value: Any = row.get(path)
        if value is None and "." in path:
            head, _, rest = path.partition(".")
            value = first(mapping(row.get(head)), rest)
        if value not in (None, "", [], {}):
            return value
    return None


def is_cut_off(*reasons: Any) -> bool:
    return any(str(reason).lower() in _CUT_OFF for reason in reasons)


def _time(value: Any) -> str | None:
    """From ISO 8601, or from seconds, milliseconds, microseconds or nanoseconds since 1970."""
    when = value if isinstance(value, datetime) else None
    with suppress(ValueError, TypeError, OverflowError, OSError):
        count = float(value)
        when = datetime.fromtimestamp(count / max(unit for unit in (1, 1e3, 1e6, 1e9) if count >= unit * 1e8), UTC)
    with suppress(ValueError):
        when = when or datetime.fromisoformat(str(value).strip().removesuffix(" UTC"))
    if when is None or not 2000 < when.year < 2200:
        return None
    return (when.astimezone(UTC) if when.tzinfo else when).replace(tzinfo=None, microsecond=0).isoformat()


def _score(value: Any) -> float | None:
    """Of several, their mean."""
    if isinstance(value := parsed(value), dict | list):
        inner = first(value, "value", "score", "avg") if isinstance(value, dict) else None
        several = [inner] if inner is not None else value.values() if isinstance(value, dict) else value
        scores = [score for score in map(_score, several) if score is not None]
        return sum(scores) / len(scores) if scores else None
    with suppress(ValueError, TypeError, OverflowError):
        number = float({"true": 1, "false": 0}.get(str(value).lower(), value))
        return number if math.isfinite(number) else None
    return None


def metadata(time: Any = None, score: Any = None, **names: Any) -> Metadata:
    texts = {key: str(value)[:256] for key, value in names.items() if isinstance(value, str | int | float)}
    return Metadata(time=_time(time), score=_score(score), **texts)


def exchange(asked: Any, answer: Any, about: Metadata, tools: Any = None, system: Any = None) -> Call:
    """From a request, which may be a text, turns or a request's body; and a reply."""
    body = mapping(asked)
    turns = first(body, "messages", "input", "prompt") or asked
    row = {"messages": listed(turns) or [{"role": "user", "content": turns}], "response": answer}
    extras = {
        "tools": tools or first(body, "tools", "functions"),
        "system": system or first(body, "system", "instructions"),
    }
    reply = mapping(answer)
    endings = [first(mapping(choice), "finish_reason") for choice in listed(reply.get("choices"))]
    if is_cut_off(*endings, reply.get("stop_reason"), reply.get("status") if "output" in reply else None):
        return Call(metadata=about, cause=FAILED)
    if isinstance(output := reply.get("output"), list):
        row["response"] = [item for item in output if mapping(item).get("type") != "reasoning"] or None
    row["messages"] = [turn for turn in listed(row["messages"]) if mapping(turn).get("type") != "reasoning"]
    ids = {"response_id": reply.get("id") if "output" in reply else None, "continues": body.get("previous_response_id")}
    named = {name: str(value) for name, value in ids.items() if value}
    return Call(row | {key: value for key, value in extras.items() if value}, about, **named)
