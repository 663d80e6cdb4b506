"""The shapes that a row may have. docs/data.md lists them, in the order in which they are tried."""

from collections.abc import Collection
from typing import Any

from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.corpus.conversation import TEXT, BadRow, Conversation, Message
from mindxtrain_assets.corpus.reading.images import attach_images
from mindxtrain_assets.corpus.reading.limits import check_depth
from mindxtrain_assets.corpus.reading.messages import decoded, is_turns, key_names, lower_keys, to_messages, to_text

TURNS = ("messages", "conversations", "conversation")
QUESTIONS = ("instruction", "prompt", "question", "query", "input")
ANSWERS = ("completion", "output", "response", "answer")
PAIR = ("chosen", "rejected")
EXPECTED = "messages, conversations, instruction/output, prompt/completion, chosen/rejected or text"
# Earlier snapshots ignored these, and so gave such a row another id.
_ONCE_IGNORED = frozenset({"history", "context", "system_prompt", "label", "kto_tag", "image", "images", *PAIR})
Row = dict[str, Any]


def names_a_form(keys: Collection[str]) -> bool:
    has_turns, asks, answers = (any(key in keys for key in some) for some in ((*TURNS, TEXT), QUESTIONS, ANSWERS))
    return has_turns or (asks and answers) or all(key in keys for key in PAIR)


def _first(row: Row, keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if row.get(key) is not None), None)


def _as_turns(value: Any, role: str) -> list[Any]:
    value = [value] if is_turns([value]) else value
    return value if is_turns(value) else [{"role": role, "content": value}]


def _history(row: Row) -> list[Any]:
    history = decoded(row.get("history") or [], "history is")
    if is_turns(history):
        return list(history)
    if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise BadRow("history is not a list of [question, answer] pairs")
    return [turn for asked, said in history for turn in _as_turns(asked, "user") + _as_turns(said, "assistant")]


def _opening(row: Row) -> list[Any]:
    """The row's turns, or its question. Empty if it has neither."""
    if key := _first(row, TURNS):
        if not isinstance(turns := decoded(row[key], f"{key} is text and"), list) or not turns:
            raise BadRow(f"{key} is not a list of turns, or is empty")
    elif key := _first(row, QUESTIONS):
        asked = row[key]
        if key in ("instruction", "question") and not is_turns(asked):
            asked = "\n\n".join(filter(None, (to_text(row.get(part), part) for part in (key, "input", "context"))))
        turns = _history(row) + _as_turns(asked, "user")
    else:
        return []
    system = row.get("system") or row.get("system_prompt")
    return ([{"role": "system", "content": system}] if system else []) + turns


def _answer(row: Row) -> Any:
    if (usual := {"instruction": "output", "prompt": "completion"}.get(_first(row, QUESTIONS) or "")) in row:
        return row[usual]
    given = [key for key in ANSWERS if row.get(key) is not None]
    if any(row[key] != row[given[0]] for key in given):
        raise BadRow(f"{' and '.join(given)} differ, and either could be the answer; keep one")
    if not any(key in row for key in ANSWERS):
        raise BadRow(f"has a question and no {', '.join(ANSWERS)}; its keys are {key_names(row)}")
    return row[given[0]] if given else None


def _ending(row: Row, key: str) -> list[Message]:
    """The whole conversation, whether or not the key repeats the prompt."""
    turns = _as_turns(row[key], "assistant")
    is_whole = to_messages(turns[:1])[0]["role"] != "assistant"
    return to_messages(turns if is_whole else _opening(row) + turns)


def _pair(row: Row) -> Conversation:
    chosen, rejected = (_ending(row, key) for key in PAIR)
    if chosen == rejected:
        return {"messages": chosen}
    fork = common_length(chosen, rejected)
    endings = [messages[fork:] for messages in (chosen, rejected)]
    if not all(ending and ending[0]["role"] == "assistant" for ending in endings):
        raise BadRow("chosen and rejected do not answer the same prompt")
    pair: Conversation = {"messages": chosen, "rejected": endings[1]}
    return pair if len(endings[0]) == 1 else pair | {"fork": fork}


def _is_undesirable(row: Row) -> bool:
    """0 counts only beside `completion`, as in TRL's form: elsewhere it may be a class."""
    label = str(row.get("kto_tag", row.get("label"))).strip().lower()
    return label == "false" or (label in ("0", "0.0") and ("completion" in row or "kto_tag" in row))


def _unknown(row: Row) -> BadRow:
    lists = [key for key, value in row.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if wrapped := key_names(key for key in lists if names_a_form({str(inner).lower() for inner in row[key][0]})):
        return BadRow(f"the rows are wrapped in {wrapped}; save that list by itself")
    if names_a_form(row) and (nulls := key_names(key for key in row if row[key] is None)):
        return BadRow(f"null or empty: {nulls}")
    return BadRow(f"no conversation; expected {EXPECTED}" + f", and found {key_names(row)}" * bool(key_names(row)))


def _chat(row: Row) -> Conversation:
    conversation: Conversation
    if all(isinstance(row.get(key), str | list | dict) for key in PAIR):
        conversation = _pair(row)
    elif turns := _opening(row):
        messages = to_messages(turns if _first(row, TURNS) else turns + _as_turns(_answer(row), "assistant"))
        if messages[-1]["role"] == "user" and row.get("completion") is not None and _first(row, TURNS):
            messages += to_messages(_as_turns(row["completion"], "assistant"))
        conversation = {"messages": messages}
    else:
        raise _unknown(row)
    roles = [message["role"] for message in conversation["messages"]]
    if "assistant" not in roles:
        raise BadRow("no assistant answer to learn from")
    if roles[0] == "assistant":
        raise BadRow("the first answer has no prompt before it")
    return conversation


def to_conversation(row: Any) -> Conversation:
    if not isinstance(row, dict):
        raise BadRow('not a JSON object; write {"messages": […]}')
    check_depth(row)
    row = lower_keys(row)
    if row.get(TEXT) is not None and not _first(row, (*TURNS, *QUESTIONS, *ANSWERS, *PAIR)):
        if len((text := to_text(row[TEXT], TEXT)).strip()) < 2:
            raise BadRow("the text is empty, or one character")
        return {"messages": [{"role": TEXT, "content": text}]}
    conversation = _chat(row)
    attach_images(conversation["messages"], row.get("images") or row.get("image"))
    if tools := decoded(row.get("tools") or None, "tools is text and"):
        if not isinstance(tools, list):
            raise BadRow("tools is not a list")
        conversation["tools"] = tools
    if _is_undesirable(row):
        conversation["label"] = False
    return conversation


def as_formerly_read(row: Row) -> Row | None:
    """The row without the keys that were once ignored, if it has any. A tombstone may name that reading."""
    kept = {key: value for key, value in row.items() if str(key).lower() not in _ONCE_IGNORED}
    return kept if len(kept) < len(row) else None
