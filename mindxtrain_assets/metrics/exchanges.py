"""A conversation as questions and answers, in plain text."""

import json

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


def question_id(conversation: Conversation, turn: int) -> str:
    return digest_json(before_turn(conversation, turn))[:ID_LENGTH]


def prompt_text(messages: list[Message]) -> str:
    return "\n".join(message["content"] for message in messages)


def answer_text(message: Message) -> str:
    calls = [json.dumps(call["function"], ensure_ascii=False) for call in message.get("tool_calls", ())]
    return "\n".join(filter(None, [without_reasoning(message["content"]), *calls]))


def exchanges(row: Conversation) -> list[tuple[list[Message], str]]:
    """Each answer of a row, with the messages before it."""
    row = with_an_answer(row)
    return [(before_turn(row, turn)["messages"], answer_text(row["messages"][turn])) for turn in answer_turns(row)]
