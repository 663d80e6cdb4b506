"""What our own gateway captures: a request, its answer, who gave that, and any feedback."""

from dataclasses import replace

from mindxtrain_assets.data.conversation import BadRow
from mindxtrain_assets.data.reading.fields import Row
from mindxtrain_assets.data.reading.logs.call import (
    FAILED,
    UNJUDGED,
    Call,
    LogFormat,
    exchange,
    is_cut_off,
    mapping,
    metadata,
)

MARK, VERSION, TEACHER = "mindxtrain_call", "1", "teacher"


def _read(row: Row) -> Call | None:
    if MARK not in row:
        return None
    if row[MARK] != VERSION:
        raise BadRow("a later release captured it; upgrade mindxtrain")
    about = metadata(call=row.get("id"), **{key: row.get(key) for key in ("time", "score", "user", "session", "model")})
    call = exchange(row.get("request"), row.get("answer"), about)
    if correction := row.get("correction"):
        asked = {key: value for key, value in call.row.items() if key != "response"}
        is_empty = not any(map(mapping(row.get("answer")).get, ("content", "tool_calls")))
        sides = {"response": correction} if is_empty else {"chosen": correction, "rejected": row.get("answer")}
        return Call(asked | sides, replace(about, score=None))
    if about.score is None and row.get("answered_by") != TEACHER:
        return Call(metadata=about, cause=UNJUDGED)
    return Call(metadata=about, cause=FAILED) if is_cut_off(row.get("finish_reason")) else call


FORMAT = LogFormat(_read)
