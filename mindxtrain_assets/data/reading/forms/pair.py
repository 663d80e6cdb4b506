"""A preference pair: a chosen and a rejected ending of one conversation."""

from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.data.conversation import (
    BadRow,
    Conversation,
    Message,
)
from mindxtrain_assets.data.reading.envelopes import PAIR_NAMES
from mindxtrain_assets.data.reading.forms.row_reader import ANSWERS, Form, RowReader, as_context


def _pair(reader: RowReader, opening: list[Message], is_listed: bool) -> Conversation:
    """Reads both sides, each an answer or a whole conversation. Without `chosen`, the row's last answer is that."""
    if reader.row.get("chosen") is None:
        key = None if is_listed else reader.answer_key()
        reader.row["chosen"] = reader.row.pop(key) if key else opening.pop()
    elif opening and opening[-1]["role"] == "assistant" and is_listed:
        opening = opening[:-1]
    endings = (reader.turns(reader.row.pop(side), "assistant", side) for side in ("chosen", "rejected"))
    system = opening[:1] if opening and opening[0]["role"] == "system" else []
    before = {"assistant": opening, "user": system}
    chosen, rejected = (before.get(turns[0]["role"], []) + turns for turns in endings)
    asked = [turn["content"].strip() for turn in opening if turn["role"] == "user"]
    if not all(any(text in turn["content"] for turn in chosen) for text in asked):
        raise BadRow("chosen is a whole conversation, and the row's prompt is not in it")
    fork = len(chosen) - 1 if chosen == rejected else common_length(chosen, rejected)
    if not all(messages[fork:] and messages[fork]["role"] == "assistant" for messages in (chosen, rejected)):
        raise BadRow("chosen and rejected do not answer the same prompt")
    pair: Conversation = {"messages": as_context(chosen[:fork]) + chosen[fork:]}
    if chosen != rejected:
        pair["rejected"] = rejected[fork:]
    return pair if len(chosen) == fork + 1 else pair | {"fork": fork}


def _read(reader: RowReader) -> Conversation | None:
    messages, is_listed = reader.opening
    is_answered = is_listed and messages[-1]["role"] == "assistant"
    has_chosen, has_rejected = (isinstance(reader.row.get(side), str | list | dict) for side in ("chosen", "rejected"))
    if "answer" not in reader.mapped and has_rejected and (has_chosen or is_answered or reader.first(ANSWERS)):
        return reader.completed(_pair(reader, messages, is_listed))
    return None


FORM = Form("chosen/rejected", lambda keys: all(any(key in keys for key in side) for side in PAIR_NAMES), _read)
