"""Turns, or a question, with the answer: OpenAI, Anthropic, ShareGPT, logged requests, Alpaca and completions."""

from collections.abc import Collection
from typing import Any

from mindxtrain_assets.data.conversation import (
    Conversation,
    Message,
)
from mindxtrain_assets.data.reading.envelopes import unwrap_reply
from mindxtrain_assets.data.reading.forms.row_reader import ANSWERS, QUESTIONS, TURNS, Form, RowReader, as_context
from mindxtrain_assets.data.reading.keys import (
    key_names,
)
from mindxtrain_assets.data.reading.messages import (
    REASONING,
    as_json,
    is_parts,
    is_turns,
)


def _answer(reader: RowReader, key: str, value: Any) -> list[Message]:
    if "answer" in reader.mapped and isinstance(value, list) and not (is_turns(value) or is_parts(value)):
        value = as_json(value, key)
    answer = reader.turns(unwrap_reply(value, key), "assistant", key)
    thought = next((name for name in REASONING if reader.row.get(name) and isinstance(reader.row[name], str)), None)
    if thought and len(answer) == 1 and "reasoning_content" not in answer[0]:
        answer[0]["reasoning_content"] = reader.row.pop(thought)
    return answer


def _read(reader: RowReader) -> Conversation | None:
    messages, is_listed = reader.opening
    if all(message["role"] == "system" for message in messages):
        return None
    is_answered = is_listed and messages[-1]["role"] == "assistant"
    if "answer" in reader.mapped:
        key, value = reader.mapped["answer"][0]
    elif not is_answered and (key := reader.answer_key() or "") and not (is_listed and reader.row[key] is None):
        value = reader.row.pop(key)
    elif is_listed:
        return reader.completed({"messages": messages})
    else:
        raise reader.with_a_guess(f"has a question and no {', '.join(ANSWERS)}; its keys are {key_names(reader.whole)}")
    asked = as_context(messages) if is_listed else messages
    return reader.completed({"messages": asked + _answer(reader, key, value)})


def _is_named_by(keys: Collection[str]) -> bool:
    has_turns, asks, answers = (any(key in keys for key in some) for some in (TURNS, (*QUESTIONS, "request"), ANSWERS))
    return has_turns or (asks and answers)


FORM = Form("messages, conversations, instruction/output, prompt/completion", _is_named_by, _read)
