"""A conversation as questions and answers, in plain text."""

import json
from typing import NamedTuple

from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.data.conversation import (
    ID_LENGTH,
    Conversation,
    Message,
    answer_turns,
    before_turn,
    with_an_answer,
)
from mindxtrain_assets.metrics.answers import without_reasoning
from mindxtrain_assets.metrics.metric import Call


def question_id(conversation: Conversation, turn: int) -> str:
    return digest_json(before_turn(conversation, turn))[:ID_LENGTH]


def prompt_text(messages: list[Message]) -> str:
    return "\n".join(message["content"] for message in messages)


def answer_text(message: Message) -> str:
    calls = [json.dumps(call["function"], ensure_ascii=False) for call in message.get("tool_calls", ())]
    return "\n".join(filter(None, [without_reasoning(message["content"]), *calls]))


def calls_in(message: Message) -> list[Call]:
    return [{key: call["function"][key] for key in ("name", "arguments")} for call in message.get("tool_calls", ())]


class Exchange(NamedTuple):
    """One answer of a row."""

    asked: list[Message]
    text: str
    calls: list[Call]


def exchanges(row: Conversation) -> list[Exchange]:
    row = with_an_answer(row)
    turns = ((before_turn(row, turn)["messages"], row["messages"][turn]) for turn in answer_turns(row))
    return [Exchange(asked, answer_text(answer), calls_in(answer)) for asked, answer in turns]
