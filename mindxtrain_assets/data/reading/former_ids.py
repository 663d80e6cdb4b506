"""The ids that snapshots of versions 1 to 3 gave a row. Tombstones name them, and a purged row has no text to go by.

This is the stored format of those ids, so it never changes, however wrongly it reads a row.
"""

import json
import unicodedata
from contextlib import suppress
from typing import Any

from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.data.conversation import IMAGE, TEXT, Conversation, Message, row_id
from mindxtrain_assets.data.reading.images import attach_images, image_of, is_image_part

_TURNS = ("messages", "conversations", "conversation")
_QUESTIONS = ("instruction", "prompt", "question", "query", "input")
_ANSWERS = ("completion", "output", "response", "answer")
_PAIR = ("chosen", "rejected")
_NOT_IN_VERSION_1 = ("history", "context", "system_prompt", "label", "kto_tag", "image", "images", *_PAIR)
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
}
Row = dict[str, Any]


def _lower(row: Row) -> Row:
    return {str(key).strip().lower(): value for key, value in row.items() if value is not None}


def _decoded(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _text(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(_lower(part)["text"] if isinstance(part, dict) else part for part in content)
    return unicodedata.normalize("NFC", "" if content is None else str(content) if type(content) is int else content)


def _call(call: Row) -> Row:
    function = _lower(_lower(call).get("function") or call)
    made = {"name": function["name"], "arguments": _decoded(function.get("arguments") or {})}
    return ({"id": own} if (own := _lower(call).get("id")) else {}) | {"type": "function", "function": made}


def _message(raw: Row) -> Message:
    raw = _lower(raw)
    written = (raw.get("role") or raw["from"]).strip().lower()
    content, calls = raw.get("content", raw.get("value")), raw.get("tool_calls")
    if written == "function_call":
        content, calls = None, content
    if images := [image_of(part) for part in content if is_image_part(part)] if isinstance(content, list) else []:
        content = [IMAGE if is_image_part(part) else part for part in content or ()]
    message: Message = {"role": _ROLES[written], "content": _text(content)} | ({"images": images} if images else {})
    if calls := _decoded(calls or raw.get("function_call") or None):
        message["tool_calls"] = list(map(_call, calls if isinstance(calls, list) else [calls]))
    kept = (key for key in ("name", "tool_call_id", "reasoning_content") if isinstance(raw.get(key), str) and raw[key])
    return message | {key: raw[key] for key in kept}


def _is_turns(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and any(str(key).strip().lower() in ("role", "from") for key in first)


def _turns(value: Any, role: str) -> list[Message]:
    value = [value] if _is_turns([value]) else value
    return list(map(_message, value if _is_turns(value) else [{"role": role, "content": value}]))


def _first(row: Row, keys: tuple[str, ...]) -> str | None:
    return next(filter(row.__contains__, keys), None)


def _opening(row: Row) -> list[Message]:
    if key := _first(row, _TURNS):
        turns = list(map(_message, _decoded(row[key])))
    elif key := _first(row, _QUESTIONS):
        asked, history = row[key], _decoded(row.get("history") or [])
        if key in ("instruction", "question") and not _is_turns(asked):
            asked = "\n\n".join(filter(None, (_text(row.get(part)) for part in (key, "input", "context"))))
        if _is_turns(history):
            turns = list(map(_message, history))
        else:
            turns = [turn for one, other in history for turn in _turns(one, "user") + _turns(other, "assistant")]
        turns += _turns(asked, "user")
    else:
        return []
    system = row.get("system") or row.get("system_prompt")
    return ([_message({"role": "system", "content": system})] if system else []) + turns


def _conversation(row: Row) -> Conversation:
    if TEXT in row and not _first(row, (*_TURNS, *_QUESTIONS, *_ANSWERS, *_PAIR)):
        return {"messages": [{"role": TEXT, "content": _text(row[TEXT])}]}
    read: Conversation
    if all(isinstance(row.get(key), str | list | dict) for key in _PAIR):
        endings = (_turns(row[key], "assistant") for key in _PAIR)
        chosen, rejected = (_opening(row) + turns if turns[0]["role"] == "assistant" else turns for turns in endings)
        read = {"messages": chosen}
        if chosen != rejected:
            read["rejected"] = rejected[common_length(chosen, rejected) :]
    else:
        read = {"messages": _opening(row)}
        if not _first(row, _TURNS):
            usual = {"instruction": "output", "prompt": "completion"}.get(_first(row, _QUESTIONS) or "", "")
            read["messages"] += _turns(row[usual if usual in row else _first(row, _ANSWERS) or ""], "assistant")
        elif read["messages"][-1]["role"] == "user" and "completion" in row:
            read["messages"] += _turns(row["completion"], "assistant")
    attach_images(read["messages"], row.get("images") or row.get("image"))
    if tools := _decoded(row.get("tools") or None):
        read["tools"] = tools
    label = str(row.get("kto_tag", row.get("label"))).strip().lower()
    if label == "false" or (label in ("0", "0.0") and ("completion" in row or "kto_tag" in row)):
        read["label"] = False
    return read


def former_ids(value: Any) -> set[str]:
    row, ids = _lower(value) if isinstance(value, dict) else {}, set()
    oldest = {key: each for key, each in row.items() if key not in _NOT_IN_VERSION_1}
    for reading in [row] if oldest == row else [row, oldest]:
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):  # It was not read as a row.
            ids.add(row_id(_conversation(reading)))
    return ids
