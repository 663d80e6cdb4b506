"""One turn of a conversation, in whichever dialect it was written."""

import json
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import suggest
from mindxtrain_assets.corpus.conversation import IMAGE, BadRow, Message
from mindxtrain_assets.corpus.reading.images import image_of, is_image_part
from mindxtrain_assets.corpus.reading.limits import MAX_TURNS, check_depth

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
}


def key_names(keys: Iterable[str]) -> str:
    """For a reason, which may quote no content: only what looks like a key."""
    return ", ".join([redact(key) for key in keys if re.fullmatch(r"[A-Za-z_][\w-]{0,23}", key, re.ASCII)][:8])


def lower_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    lowered = {str(key).strip().lower(): value for key, value in mapping.items() if value is not None}
    if len(lowered) < len(mapping):
        for key, value in mapping.items():
            if lowered.setdefault(name := str(key).strip().lower(), value) != value and value is not None:
                raise BadRow(f"has the key {key_names([name])} twice, in different letter case; keep one")
    return lowered


def decoded(value: Any, what: str) -> Any:
    """Some exports hold JSON as text, inside their JSON."""
    if not isinstance(value, str):
        return value
    try:
        value = json.loads(value)
    except (ValueError, RecursionError):
        raise BadRow(f"{what} not JSON") from None
    check_depth(value)
    return value


def to_text(content: Any, where: str) -> str:
    if isinstance(content, list):
        parts = [lower_keys(part).get("text") if isinstance(part, dict) else part for part in content]
        if not all(isinstance(part, str) for part in parts):
            raise BadRow(f"{where}: a content part is not text or an image, and cannot be trained on")
        content = "".join(map(str, parts))
    elif content is None or type(content) is int:
        content = "" if content is None else str(content)
    elif not isinstance(content, str):
        raise BadRow(f"{where}: content is not text; put it in quotes")
    # Composed and decomposed accents are the same text, and must not make two rows or two prompts.
    return unicodedata.normalize("NFC", content)


def _tool_call(call: Any, where: str) -> dict[str, Any]:
    call = lower_keys(call) if isinstance(call, dict) else {}
    function = call.get("function") or call
    function = lower_keys(function) if isinstance(function, dict) else {}
    if not isinstance(function.get("name"), str):
        raise BadRow(f"{where}: a tool call has no function name")
    arguments = decoded(function.get("arguments") or {}, f"{where}: a tool call's arguments are")
    named = {"id": call["id"]} if call.get("id") else {}
    return {**named, "type": "function", "function": {"name": function["name"], "arguments": arguments}}


def _message(raw: Any, where: str) -> Message:
    if not isinstance(raw, dict):
        raise BadRow(f'{where} is not an object; write {{"role": …, "content": …}}')
    raw = lower_keys(raw)
    written = raw.get("role") or raw.get("from")
    if not isinstance(written, str):
        raise BadRow(f"{where} has no role; use system, user, assistant or tool")
    if (role := _ROLES.get(written.strip().lower())) is None:
        known = dict.fromkeys(_ROLES.values())
        fix = suggest(written[:20], known) or f" Use {', '.join(known)}."
        raise BadRow(f"{where} has the unknown role {redact(written)[:20]!a}.{fix}")
    content = raw["value"] if raw.get("content") is None and "value" in raw else raw.get("content")
    calls = raw.get("tool_calls")
    if written.strip().lower() == "function_call":
        content, calls = None, content
    images = [image_of(part) for part in content if is_image_part(part)] if isinstance(content, list) else []
    if images:
        content = [IMAGE if is_image_part(part) else part for part in content or ()]
    message: Message = {"role": role, "content": to_text(content, where)} | ({"images": images} if images else {})
    if calls := decoded(calls or raw.get("function_call") or None, f"{where}: the tool call is"):
        message["tool_calls"] = [_tool_call(c, where) for c in (calls if isinstance(calls, list) else [calls])]
    for key in ("name", "tool_call_id", "reasoning_content"):
        if isinstance(raw.get(key), str) and raw[key]:
            message[key] = raw[key]
    if role in ("user", "assistant") and not message["content"].strip() and not calls:
        raise BadRow(f"{where}: the {role} content is null or empty")
    return message


def is_turns(value: Any) -> bool:
    """A list of turns, as against a list of content parts."""
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and any(str(key).strip().lower() in ("role", "from") for key in first)


def to_messages(turns: list[Any]) -> list[Message]:
    if len(turns) > MAX_TURNS:
        raise BadRow(f"has over {MAX_TURNS:,} turns; split it into several rows")
    return [_message(raw, f"message {number}") for number, raw in enumerate(turns, 1)]
