"""The hold-out as questions: each distinct prompt with every answer that the corpus gives it."""

import json
from dataclasses import dataclass, field

from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.corpus.conversation import ID_LENGTH, Message, answer_turns, before_turn
from mindxtrain_assets.corpus.rows import Row
from mindxtrain_assets.engine.runner import Prompt, prompt_of
from mindxtrain_assets.evaluation.metrics import without_reasoning
from mindxtrain_assets.packing.fitting import Fitted
from mindxtrain_assets.packing.tree import Sequence


@dataclass
class Question:
    id: str
    prompt_id: str
    split: str
    agent: str
    messages: list[Message]
    prompt: Prompt
    sequences: list[Sequence] = field(default_factory=list)
    references: list[str] = field(default_factory=list)


def prompt_text(messages: list[Message]) -> str:
    return "\n".join(message["content"] for message in messages)


def answer_text(message: Message) -> str:
    calls = [json.dumps(call["function"], ensure_ascii=False) for call in message.get("tool_calls", ())]
    return "\n".join(filter(None, [without_reasoning(message["content"]), *calls]))


def exchanges(row: Row) -> list[tuple[list[Message], str]]:
    """Each answer of a row, with the messages before it."""
    return [(row["messages"][:turn], answer_text(row["messages"][turn])) for turn in answer_turns(row)]


def to_questions(fitted: Fitted) -> list[Question]:
    questions: dict[str, Question] = {}
    for row, sequences in fitted.rows:
        for turn, (messages, answer), sequence in zip(answer_turns(row), exchanges(row), sequences, strict=True):
            name = digest_json(before_turn(row, turn))[:ID_LENGTH]
            new = Question(name, row["prompt_id"], row["split"], row["agent"], messages, prompt_of(sequence))
            question = questions.setdefault(name, new)
            question.sequences.append(sequence)
            question.references.append(answer)
    return list(questions.values())
