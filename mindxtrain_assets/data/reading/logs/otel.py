"""OpenTelemetry's GenAI spans and events, as OTLP JSON or as an SDK's console exporter prints them."""

from typing import Any

from mindxtrain_assets.data.conversation import BadRow
from mindxtrain_assets.data.reading.fields import Row
from mindxtrain_assets.data.reading.logs.call import (
    FAILED,
    NO_CALL,
    Call,
    LogFormat,
    exchange,
    first,
    is_cut_off,
    listed,
    mapping,
    metadata,
)
from mindxtrain_assets.data.reading.messages import as_json

_CHATS = ("chat", "text_completion", "generate_content")
_SIGNALS = (("resource_spans", "scope_spans", "spans"), ("resource_logs", "scope_logs", "log_records"))
_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"


def _any_value(written: Any) -> Any:
    kind, value = next(iter(mapping(written).items()), ("", None))
    if kind == "array_value":
        return list(map(_any_value, listed(mapping(value).get("values"))))
    return _attributes(mapping(value).get("values")) if kind == "kvlist_value" else value


def _attributes(written: Any) -> Row:
    if isinstance(written, dict):
        return written
    pairs = map(mapping, listed(written))
    return {str(pair.get("key")): _any_value(pair.get("value")) for pair in pairs}


def _parts(row: Row) -> list[Any] | None:
    """Each span, with its attributes and its resource's as an object."""
    records = [
        record
        | {"attributes": _attributes(first(resource, "resource.attributes")) | _attributes(record.get("attributes"))}
        for resources, scopes, kind in _SIGNALS
        for resource in map(mapping, listed(row.get(resources)))
        for scope in map(mapping, listed(resource.get(scopes)))
        for record in map(mapping, listed(scope.get(kind)))
    ]
    return records or None


def _part(written: Any) -> Any:
    if (part := mapping(written)).get("type") == "tool_call_response":
        result = part.get("response", part.get("result"))
        text = result if isinstance(result, str) else as_json(result, "a tool's response")
        return {"type": "tool_result", "tool_use_id": part.get("id"), "content": text}
    return written


def _turns(written: Any) -> list[Any]:
    """A turn of tool results is read as the user's, which gives each result a turn of its own."""
    turns = [(turn.get("role"), listed(turn.get("parts"))) for turn in map(mapping, listed(written))]
    return [{"role": "user" if role == "tool" else role, "content": list(map(_part, parts))} for role, parts in turns]


def _read(row: Row) -> Call | None:
    if "attributes" not in row or not row.keys() & {"span_id", "context", "time_unix_nano", "observed_time_unix_nano"}:
        return None
    found = _attributes(row["attributes"])
    for event in map(mapping, listed(row.get("events"))):
        found = _attributes(event.get("attributes")) | found
    about = metadata(
        time=first(row, "start_time_unix_nano", "time_unix_nano", "start_time"),
        user=first(found, "user.id", "enduser.id"),
        session=first(found, "gen_ai.conversation.id", "session.id") or first(row, "trace_id", "context.trace_id"),
        model=first(found, "gen_ai.response.model", "gen_ai.request.model"),
        score=found.get("gen_ai.evaluation.score.value"),
    )
    if found.get("gen_ai.operation.name", "chat" if _INPUT in found else None) not in _CHATS:
        return Call(metadata=about, cause=NO_CALL)
    answers, status = listed(found.get(_OUTPUT)), str(first(row, "status.code", "status.status_code"))
    endings = [
        *(mapping(each).get("finish_reason") for each in answers),
        *listed(found.get("gen_ai.response.finish_reasons")),
    ]
    if "error.type" in found or status in ("2", "ERROR", "STATUS_CODE_ERROR") or is_cut_off(*endings):
        return Call(metadata=about, cause=FAILED)
    if not (listed(found.get(_INPUT)) and len(answers) == 1):
        raise BadRow(f"the span needs {_INPUT} and one of {_OUTPUT}; have the instrumentation capture message content")
    system = found.get("gen_ai.system_instructions")
    return exchange(
        _turns(found[_INPUT]), _turns(answers), about, found.get("gen_ai.tool.definitions"), listed(system) or system
    )


FORMAT = LogFormat(_read, _parts)
