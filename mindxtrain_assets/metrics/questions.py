"""The hold-out as questions: each distinct prompt with every answer that the corpus gives it."""

from dataclasses import dataclass, field, replace
from typing import Any

from mindxtrain_assets.data.conversation import Message, answer_turns
from mindxtrain_assets.metrics.exchanges import exchanges, question_id
from mindxtrain_assets.metrics.metric import Call
from mindxtrain_assets.model.encoding.fitting import Fitted
from mindxtrain_assets.model.encoding.tool_template import uses_tools
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.runner import Prompt, prompt_of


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
    reference_calls: list[list[Call]] = field(default_factory=list)
    has_tools: bool = False
    """Whether its conversation offers or calls any, in whichever turn."""
    tools: list[Any] | None = None
    """Those that it offers."""
    first_seen: str | None = None


def to_questions(fitted: Fitted) -> list[Question]:
    questions: dict[str, Question] = {}
    for row, sequences in fitted.rows:
        for turn, exchange, sequence in zip(answer_turns(row), exchanges(row), sequences, strict=True):
            name = question_id(row, turn)
            new = Question(name, row["prompt_id"], row["split"], row["agent"], exchange.asked, prompt_of(sequence))
            question = questions.setdefault(
                name, replace(new, tools=row.get("tools"), first_seen=row.get("first_seen"))
            )
            question.sequences.append(sequence)
            question.references.append(exchange.text)
            question.reference_calls.append(exchange.calls)
            question.has_tools |= uses_tools(row)
    return list(questions.values())
