"""Langfuse's observations, from its UI, its API or its blob storage export."""

from typing import Any

from mindxtrain_assets.data.reading.fields import Row, parsed
from mindxtrain_assets.data.reading.logs.call import (
    FAILED,
    NO_CALL,
    Call,
    LogFormat,
    exchange,
    first,
    listed,
    mapping,
    metadata,
)

_TYPES = ("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")


def _is_observation(row: Row) -> bool:
    return row.get("type") in _TYPES and bool(row.keys() & {"trace_id", "start_time"})


def _parts(row: Row) -> list[Any] | None:
    """A page of the API, or a trace with its observations, which take its user, session and scores."""
    records = listed(row.get("data") or row.get("observations"))
    if not (records and all(_is_observation(mapping(each)) for each in records)):
        return None
    shared = {key: row[key] for key in ("user_id", "session_id", "scores") if row.get(key)}
    return [shared | {key: value for key, value in mapping(each).items() if value is not None} for each in records]


def _read(row: Row) -> Call | None:
    if not _is_observation(row):
        return Call(cause=NO_CALL) if {"trace_id", "value", "data_type"} <= row.keys() else None  # A score by itself.
    about = metadata(
        time=row.get("start_time"),
        user=row.get("user_id"),
        session=first(row, "session_id", "trace_id"),
        model=first(row, "model", "provided_model_name"),
        score=first(row, "scores", "score"),
    )
    if row["type"] != "GENERATION" or row.get("level") == "ERROR":
        return Call(metadata=about, cause=FAILED if row["type"] == "GENERATION" else NO_CALL)
    # Its LangChain callback lists the tools as turns.
    asked, turns = parsed(row.get("input")), listed(row.get("input"))
    offers = [
        each for each in turns if mapping(each).get("role") == "tool" and first(mapping(each), "content.function.name")
    ]
    asked = [each for each in turns if each not in offers] or asked
    return exchange(asked, row.get("output"), about, [each["content"] for each in offers])


FORMAT = LogFormat(_read, _parts)
