"""LangSmith's runs, with messages in OpenAI's, Anthropic's or LangChain's spelling."""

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

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_SESSIONS = tuple(f"extra.metadata.{key}" for key in ("thread_id", "session_id", "conversation_id"))


def _turn(written: Any) -> Any:
    """LangChain writes a message as a constructor call, as `type` and `data`, or flat."""
    outer = mapping(written)
    inner = mapping(first(outer, "kwargs", "data")) or outer
    kind = (listed(outer.get("id")) or [first(inner, "type") or outer.get("type")])[-1]
    if "role" in inner or not (role := _ROLES.get(str(kind).lower().removesuffix("chunk").removesuffix("message"))):
        return written if inner is outer else {key: inner.get(key) for key in ("role", "content")}
    calls, content = first(inner, "tool_calls", "additional_kwargs.tool_calls"), inner.get("content")
    if calls and isinstance(content, list):  # The calls are among the parts as well.
        content = [part for part in content if mapping(part).get("type") != "tool_use"]
    turn = {"role": role, "content": content, "tool_calls": calls, "tool_call_id": inner.get("tool_call_id")}
    return {key: value for key, value in turn.items() if value is not None}


def _only(batch: list[Any]) -> list[Any]:
    if len(batch) > 1 and isinstance(batch[0], list):
        raise BadRow(f"the run is a batch of {len(batch)} calls; log them one by one")
    return batch[0] if batch and isinstance(batch[0], list) else batch


def _parts(row: Row) -> list[Any] | None:
    children = [each for each in listed(row.get("child_runs")) if isinstance(each, dict)]
    return [row | {"child_runs": None}, *children] if "run_type" in row and children else None


def _read(row: Row) -> Call | None:
    if not {"run_type", "inputs"} <= row.keys():
        return None
    about = metadata(
        time=row.get("start_time"),
        user=first(row, "extra.metadata.user_id", "extra.metadata.user", "inputs.user"),
        session=first(row, *_SESSIONS, "trace_id"),  # Its own session_id is the project.
        model=first(row, "extra.metadata.ls_model_name", "extra.invocation_params.model", "inputs.model"),
        score=[mapping(each).get("avg") for each in mapping(row.get("feedback_stats")).values()],
    )
    if row["run_type"] != "llm":
        return Call(metadata=about, cause=NO_CALL)
    asked, outputs = mapping(row["inputs"]), mapping(row.get("outputs"))
    made = mapping(next(iter(_only(listed(outputs.get("generations")))), None))
    ending = first(made, "generation_info.finish_reason", "message.kwargs.response_metadata.stop_reason")
    if row.get("error") or row.get("status") in ("error", "pending") or is_cut_off(ending):
        return Call(metadata=about, cause=FAILED)
    if turns := _only(listed(asked.get("messages"))):
        asked["messages"] = list(map(_turn, turns))
    elif prompts := listed(asked.get("prompts")):
        asked["prompt"] = prompts[0]
    answer = _turn(first(made, "message", "text") or (listed(outputs.get("messages")) or [row.get("outputs")])[-1])
    answer = outputs["output"] if outputs.keys() == {"output"} and not listed(outputs["output"]) else answer
    return exchange(asked, answer, about, first(row, "extra.invocation_params.tools"))


FORMAT = LogFormat(_read, _parts)
