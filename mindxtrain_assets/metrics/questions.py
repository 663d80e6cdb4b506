"""The hold-out as questions: each distinct prompt with every answer that the corpus gives it."""

from dataclasses import dataclass, field

from mindxtrain_assets.data.conversation import Message, answer_turns
from mindxtrain_assets.metrics.exchanges import exchanges, question_id
from mindxtrain_assets.model.encoding.fitting import Fitted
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


def to_questions(fitted: Fitted) -> list[Question]:
    questions: dict[str, Question] = {}
    for row, sequences in fitted.rows:
        for turn, (messages, answer), sequence in zip(answer_turns(row), exchanges(row), sequences, strict=True):
            name = question_id(row, turn)
            new = Question(name, row["prompt_id"], row["split"], row["agent"], messages, prompt_of(sequence))
            question = questions.setdefault(name, new)
            question.sequences.append(sequence)
            question.references.append(answer)
    return list(questions.values())
