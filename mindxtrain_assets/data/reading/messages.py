"""One turn of a conversation, in whichever dialect it was written."""

import json
import unicodedata
from typing import Any

from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import suggest
from mindxtrain_assets.data.conversation import CONTEXT_ONLY, IMAGE, BadRow, Message
from mindxtrain_assets.data.reading.images import image_of, is_image_part
from mindxtrain_assets.data.reading.keys import Account, key_names, key_of
from mindxtrain_assets.data.reading.limits import MAX_TURNS
from mindxtrain_assets.data.reading.tools import decoded, to_call

_CALLS, _RESULTS = ("function_call", "tool_call", "tool_use"), ("function_call_output", "tool_result")
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai", *_CALLS), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "tool_response", "ipython", *_RESULTS), "tool"),
}
_CONTENT = ("content", "value", "text", "parts")
_TOOL_CONTENT = (*_CONTENT, "output")
REASONING = ("reasoning_content", "reasoning", "thinking", "thought", "thoughts")
_TEXT_PARTS, _REASONING_PARTS = (None, "text", "input_text", "output_text"), ("thinking", "reasoning")
_OTHER_PARTS = ("image", "image_url", "input_image", "audio", "input_audio", "video", "file", "document", "refusal")
# Each key by which an author switches a turn on or off, and the value that means "train on it".
_SWITCHES = dict.fromkeys(("weight", "loss", "loss_weight", "loss_mask", "train", "training", "trainable"), True)
_SWITCHES["masked"] = False
_ON_OR_OFF = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}


def take(mapping: dict[str, Any], *keys: str) -> Any:
    """Pops the first of the keys that has a value."""
    return next((value for key in keys if (value := mapping.pop(key, None)) is not None), None)


def _peek(value: Any, *keys: str) -> Any:
    plain = {key_of(str(key)): each for key, each in value.items()} if isinstance(value, dict) else {}
    return next((plain[key] for key in keys if plain.get(key) is not None), None)


def is_turn(value: Any) -> bool:
    """Whether a value is a turn. `{"from": "Oslo", "to": "Bergen"}` is only data."""
    if not isinstance(role := _peek(value, "role", "from"), str):
        return _peek(value, "type") in ("function_call", "function_call_output")
    return role.strip().lower() in _ROLES or _peek(value, "content", "value") is not None


def is_turns(value: Any) -> bool:
    """A list of turns, as against a list of content parts."""
    return isinstance(value, list) and any(map(is_turn, value))


def is_parts(value: Any) -> bool:
    def is_part(part: Any) -> bool:
        if (kind := _peek(part, "type")) is None:
            return isinstance(part, dict) and [key_of(str(key)) for key in part] == ["text"]
        return kind in (*_TEXT_PARTS, *_REASONING_PARTS, *_OTHER_PARTS, *_CALLS, *_RESULTS)

    return isinstance(value, list) and any(map(is_part, value))


def as_json(value: Any, where: str) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        raise BadRow(f"{where} holds NaN, or a value that JSON cannot, such as a date; save it as text") from None


def to_text(content: Any, where: str) -> str:
    """Content as text, with numbers and objects as JSON. A list of strings is refused as ambiguous."""
    if isinstance(content, list) and any(isinstance(each, str) for each in content):
        raise BadRow(f"{where} is a list of strings, which is ambiguous; write the one text that is meant")
    if not isinstance(content, str):
        content = "" if content is None else as_json(content, where)
    # Composed and decomposed accents are the same text, and must not make two rows or two prompts.
    return unicodedata.normalize("NFC", content)


def _role(raw: dict[str, Any], where: str) -> tuple[str, str]:
    """The turn's role as it was written, and as it is meant."""
    written = take(raw, "role", "from") or (raw.get("type") if raw.get("type") in (*_CALLS, *_RESULTS) else None)
    if not isinstance(written, str):
        raise BadRow(f"{where} has no role; use system, user, assistant or tool")
    if (role := _ROLES.get(written.strip().lower())) is None:
        known = dict.fromkeys(_ROLES.values())
        fix = suggest(written[:20], known) or f" Use {', '.join(known)}."
        raise BadRow(f"{where} has the unknown role {redact(written)[:20]!a}.{fix}")
    return written.strip().lower(), role


def _is_switched_off(raw: dict[str, Any], where: str) -> bool:
    found = {
        key: _ON_OR_OFF.get(str(value).strip().lower()) for key in _SWITCHES if (value := take(raw, key)) is not None
    }
    if unclear := [key for key, is_on in found.items() if is_on is None]:
        raise BadRow(f"{where}: {key_names(unclear)} is neither 0 nor 1, and a turn is trained whole or not at all")
    return any(is_on != _SWITCHES[key] for key, is_on in found.items())


def _joined(before: str, text: str) -> str:
    """Two parts never run together into one word."""
    return f"{before}\n{text}" if before[-1:].isalnum() and text[:1].isalnum() else before + text


def _read_parts(parts: list[Any], message: Message, where: str, account: Account) -> list[Message]:
    """Fills the message. Returns the tool results among the parts, which are turns of their own."""
    results = []
    for written in parts:
        if is_image_part(written):
            message.setdefault("images", []).append(image_of(written))
            message["content"] += IMAGE
            continue
        part = account.open(written) if isinstance(written, dict) else {"type": "a bare value"}
        if (kind := part.get("type")) in _CALLS:
            message.setdefault("tool_calls", []).append(to_call(part, where, account))
        elif kind in _RESULTS:
            results += _messages(part, where, account)
        elif kind in (*_TEXT_PARTS, *_REASONING_PARTS) and isinstance(text := take(part, *_CONTENT, *REASONING), str):
            key = "content" if kind in _TEXT_PARTS else "reasoning_content"
            message[key] = _joined(message.get(key, ""), text)
            account.close(part, "messages.content.")
        else:
            raise BadRow(f"{where}: a content part is not text or an image, and cannot be trained on")
    return results


def _messages(written: Any, where: str, account: Account) -> list[Message]:
    if not isinstance(written, dict):
        raise BadRow(f'{where} is not an object; write {{"role": …, "content": …}}')
    role, content = written.get("role"), written.get("content")
    if len(written) == 2 and role in ("system", "user", "assistant") and isinstance(content, str) and content.strip():
        # Nearly every turn, which this makes twice as quick.
        return [{"role": role, "content": to_text(content, where)}]
    raw = account.open(written)
    dialect, role = _role(raw, where)
    message: Message = {"role": role, "content": ""}
    is_off, content = _is_switched_off(raw, where), take(raw, *(_TOOL_CONTENT if role == "tool" else _CONTENT))
    calls, results = take(raw, "tool_calls", "function_call") or None, []
    if dialect in _CALLS and not calls:
        calls, content, raw = (raw, None, {}) if content is None else (content, None, raw)
    if isinstance(content, list) and is_parts(content):
        results = _read_parts(content, message, where, account)
    elif content != []:
        message["content"] = as_json(content, where) if role == "tool" and isinstance(content, list) else content
    message["content"] = to_text(message["content"], f"{where}: content")
    if calls := decoded(calls, f"{where}: the tool call is"):
        listed = calls if isinstance(calls, list) else [calls]
        message["tool_calls"] = message.get("tool_calls", []) + [to_call(call, where, account) for call in listed]
    named = {
        "name": ("name",),
        "tool_call_id": ("tool_call_id", "tool_use_id", "call_id"),
        "reasoning_content": REASONING,
    }
    for key, spellings in named.items():
        if value := take(raw, *spellings):
            message[key] = value if isinstance(value, str) else to_text(value, f"{where}: {key}")
    if "tool_calls" in message and role != "assistant":
        raise BadRow(f"{where}: only the assistant can call a tool")
    raw.pop("is_error", None) if role == "tool" else None
    account.close(raw, "messages.")
    if role in ("user", "assistant") and not message["content"].strip() and "tool_calls" not in message:
        if results:
            return results
        raise BadRow(f"{where}: the {role} content is null or empty")
    return [*results, message | (CONTEXT_ONLY if is_off and role == "assistant" else {})]


def to_messages(turns: list[Any], account: Account) -> list[Message]:
    """Reads a list of turns. Tool calls that a dialect gives a turn each are joined into one."""
    if len(turns) > MAX_TURNS:
        raise BadRow(f"has over {MAX_TURNS:,} turns; split it into several rows")
    messages: list[Message] = []
    for number, raw in enumerate(turns, 1):
        read = _messages(raw, f"message {number}", account)
        last = messages[-1] if messages and messages[-1]["role"] == "assistant" else None
        is_bare_call = last and str(_peek(raw, "role", "from", "type")).lower() in _CALLS and not read[-1]["content"]
        if last and is_bare_call and last.get("weight") == read[-1].get("weight"):
            last["tool_calls"] = last.get("tool_calls", []) + read[-1]["tool_calls"]
        else:
            messages += read
    return messages
