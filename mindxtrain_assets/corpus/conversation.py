"""One canonical form for a conversation, whatever shape it was written in, and the ids derived from it."""

import json
import unicodedata
from collections.abc import Iterable
from typing import Any, NotRequired, TypedDict

from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import suggest

Message = dict[str, Any]
ID_LENGTH = 32
_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "tool": "tool",
}


class Conversation(TypedDict):
    messages: list[Message]
    tools: NotRequired[list[Any]]


class BadRow(ValueError):
    """Why one row is set aside. The text is stored and shown, so it quotes no content."""


def _lower(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in mapping.items()}


def _text(content: Any, where: str) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise BadRow(f"{where}: content is not text; put it in quotes")
    parts = [_lower(part).get("text") if isinstance(part, dict) else part for part in content]
    if not all(isinstance(part, str) for part in parts):
        raise BadRow(f"{where}: a content part is not text; only text can be trained on")
    return "".join(map(str, parts))


def _tool_call(call: Any, where: str) -> dict[str, Any]:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRow(f"{where}: a tool call has no function name")
    arguments = function.get("arguments") or {}
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        raise BadRow(f"{where}: a tool call's arguments are not JSON") from None
    named = {"id": call["id"]} if call.get("id") else {}
    return {**named, "type": "function", "function": {"name": function["name"], "arguments": arguments}}


def _message(raw: Any, number: int) -> Message:
    where = f"message {number}"
    if not isinstance(raw, dict):
        raise BadRow(f'{where} is not an object; write {{"role": …, "content": …}}')
    raw = _lower(raw)
    written = raw.get("role", raw.get("from"))
    if not isinstance(written, str):
        raise BadRow(f"{where} has no role; use system, user, assistant or tool")
    if (role := _ROLES.get(written.strip().lower())) is None:
        raise BadRow(f"{where} has the unknown role {redact(written)[:20]!a}.{suggest(written[:20], _ROLES)}")
    # Composed and decomposed accents are the same text, and must not make two rows or two prompts.
    content = unicodedata.normalize("NFC", _text(raw.get("content", raw.get("value")), where))
    message: Message = {"role": role, "content": content}
    if calls := raw.get("tool_calls"):
        message["tool_calls"] = [_tool_call(c, where) for c in (calls if isinstance(calls, list) else [calls])]
    for key in ("name", "tool_call_id", "reasoning_content"):
        if isinstance(raw.get(key), str) and raw[key]:
            message[key] = raw[key]
    if role in ("user", "assistant") and not message["content"].strip() and not calls:
        raise BadRow(f"{where}: the {role} content is null or empty")
    return message


def _turns(row: dict[str, Any]) -> list[Any]:
    system = [{"role": "system", "content": row["system"]}] if row.get("system") else []
    if (turns := row.get("messages", row.get("conversations"))) is not None:
        if not isinstance(turns, list) or not turns:
            raise BadRow("messages is not a list of turns, or is empty")
        return system + turns
    if "instruction" in row:
        parts = [_text(row.get(key), key) for key in ("instruction", "input")]
        question, answer = "\n\n".join(part for part in parts if part), row.get("output")
    elif "prompt" in row and "completion" in row:
        question, answer = row["prompt"], row["completion"]
    else:
        raise BadRow("no conversation; expected messages, conversations, instruction/output or prompt/completion")
    return [*system, {"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def to_conversation(row: Any) -> Conversation:
    if not isinstance(row, dict):
        raise BadRow('not a JSON object; write {"messages": […]}')
    row = _lower(row)
    messages = [_message(raw, number) for number, raw in enumerate(_turns(row), 1)]
    roles = [message["role"] for message in messages]
    if "assistant" not in roles:
        raise BadRow("no assistant answer to learn from")
    if roles[0] == "assistant":
        raise BadRow("the first answer has no prompt before it")
    conversation: Conversation = {"messages": messages}
    if tools := row.get("tools"):
        if not isinstance(tools, list):
            raise BadRow("tools is not a list")
        conversation["tools"] = tools
    return conversation


def answer_turns(conversation: Conversation) -> list[int]:
    return [index for index, message in enumerate(conversation["messages"]) if message["role"] == "assistant"]


def before_turn(conversation: Conversation, turn: int) -> Conversation:
    earlier: Conversation = {"messages": conversation["messages"][:turn]}
    if "tools" in conversation:
        earlier["tools"] = conversation["tools"]
    return earlier


def row_id(conversation: Conversation) -> str:
    try:
        return digest_json(conversation)[:ID_LENGTH]
    except UnicodeEncodeError:
        raise BadRow("holds half of a surrogate pair, which is not text") from None
    except ValueError:
        raise BadRow("holds NaN or Infinity, which JSON does not allow") from None


def prompt_id(conversation: Conversation) -> str:
    """The id of the turns before the first answer. Rows with the same one stay on one side of the split."""
    return digest_json(conversation["messages"][: answer_turns(conversation)[0]])[:ID_LENGTH]


def corpus_hash(row_ids: Iterable[str]) -> str:
    return digest_json(sorted(set(row_ids)))
