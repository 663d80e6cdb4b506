"""What a model says to the hold-out questions, and how likely it finds their references."""

import math
from typing import NotRequired, TypedDict

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.engine.runner import Runner, answer_tokens
from mindxtrain_assets.evaluation.metrics import without_reasoning
from mindxtrain_assets.evaluation.questions import Question
from mindxtrain_assets.packing.chat import ChatEncoder


class Reply(TypedDict):
    """The lookup baseline has a text only."""

    text: str
    stopped: NotRequired[bool]
    loss: NotRequired[float]
    """Summed over the tokens of all the question's references."""
    tokens: NotRequired[int]


def ask(runner: Runner, encoder: ChatEncoder, questions: list[Question], new_tokens: int) -> list[Reply]:
    sequences = [sequence for question in questions for sequence in question.sequences]
    reading = runner.score_and_answer(sequences, encoder.stop_tokens, new_tokens)
    if not all(map(math.isfinite, reading.losses.values())):
        raise StageError("The model's hold-out loss is NaN or infinite. Lower train.optimizer.lr.")
    return [
        Reply(
            text=without_reasoning(encoder.decode(reading.answers[question.prompt])),
            stopped=reading.answers[question.prompt][-1] in encoder.stop_tokens,
            loss=sum(reading.losses[sequence] for sequence in question.sequences),
            tokens=answer_tokens(question.sequences),
        )
        for question in questions
    ]
