"""Requests and replies as a program logs them itself: OpenAI's Chat Completions, Responses and Batch; Anthropic's."""

from mindxtrain_assets.data.reading.fields import Row
from mindxtrain_assets.data.reading.logs.call import (
    FAILED,
    Call,
    LogFormat,
    Metadata,
    exchange,
    first,
    listed,
    mapping,
    metadata,
)

_REQUESTS = ("request.body", "request", "req_payload", "body")
_REPLIES = ("response.body", "response", "resp_payload")
_TIMES = ("timestamp", "created_at", "created", "time", "start_time", "requested_at")
_USERS = ("user", "user_id", "safety_identifier", "metadata.user_id", "metadata.user")
_SESSIONS = ("session_id", "session", "conversation_id", "thread_id", "metadata.session_id", "metadata.conversation_id")
_SCORES = ("score", "feedback.score")
_STATUS = ("status_code", "status", "response.status_code")


def _about(row: Row, request: Row, reply: Row) -> Metadata:
    return metadata(
        time=first(row, *_TIMES) or first(reply, *_TIMES),
        user=first(row, *_USERS) or first(request, *_USERS),
        session=first(row, *_SESSIONS) or first(request, *_SESSIONS),
        model=reply.get("model") or request.get("model") or row.get("model"),
        score=first(row, *_SCORES),
    )


def _has_failed(row: Row, reply: Row) -> bool:
    statuses = [str(first(row, path)).lower() for path in _STATUS]
    is_refused = any(
        each in ("error", "failed", "failure") or (each.isdecimal() and int(each) >= 400) for each in statuses
    )
    return (
        is_refused
        or str(first(row, "error", "error_message")).lower() not in ("none", "false")
        or bool(reply.get("error"))
    )


def _read(row: Row) -> Call | None:
    request, reply = mapping(first(row, *_REQUESTS)), mapping(first(row, *_REPLIES))
    is_responses = (
        row.get("model") and "input" in row and any("type" in mapping(item) for item in listed(row.get("output")))
    )
    if is_responses:
        request, reply = row, {key: row.get(key) for key in ("id", "output", "status")}
    is_request = bool(first(request, "messages", "input"))
    is_reply = bool(reply.keys() & {"choices", "stop_reason"}) or reply.get("object") == "response"
    if not (is_request or (row.get("messages") and (is_reply or row.get("model")))):
        return None
    about = _about(row, request, reply)
    if _has_failed(row, reply):
        return Call(metadata=about, cause=FAILED)
    if is_responses or is_reply:
        return exchange(request if is_request else row, reply, about)
    # Only its metadata is a log's. The row forms account for its other keys.
    known = {*_STATUS, "error", *(("score",) if about.score is not None else ())}
    return Call({key: value for key, value in row.items() if key not in known}, about)


FORMAT = LogFormat(_read)
