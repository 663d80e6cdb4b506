"""What a model says to the hold-out questions, and how likely it finds their references."""

import math
from collections import defaultdict
from typing import NotRequired, TypedDict

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.metrics.answers import without_reasoning
from mindxtrain_assets.metrics.questions import Question
from mindxtrain_assets.metrics.scorer import Scorer
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.runner import Reading, answer_tokens


class Reply(TypedDict):
    """The lookup baseline has a text only."""

    text: str
    stopped: NotRequired[bool]
    loss: NotRequired[float]
    """Summed over the tokens of all the question's references."""
    tokens: NotRequired[int]


def _read(scorer: Scorer, questions: list[Question], stop: list[int], new_tokens: int) -> Reading:
    """A prompt that leaves less room in the model's context gets a shorter answer, and no other does."""
    context = getattr(scorer.config.get_text_config(), "max_position_embeddings", None) or math.inf
    by_room: dict[int, list[Sequence]] = defaultdict(list)
    for question in questions:
        by_room[int(min(new_tokens, context - question.sequences[0].answer_start))] += question.sequences
    reading = Reading({}, {})
    for room, sequences in by_room.items():
        part = scorer.score_and_answer(sequences, stop, room)
        reading.losses.update(part.losses)
        reading.answers.update(part.answers)
    return reading


def ask(scorer: Scorer, encoder: ChatEncoder, questions: list[Question], new_tokens: int) -> list[Reply]:
    reading = _read(scorer, questions, stop := encoder.stop_tokens, new_tokens)
    if not all(map(math.isfinite, reading.losses.values())):
        raise StageError("The model's hold-out loss is NaN or infinite. Lower train.optimizer.lr.")
    return [
        Reply(
            text=without_reasoning(encoder.decode(reading.answers[question.prompt])),
            stopped=reading.answers[question.prompt][-1] in stop,
            loss=sum(reading.losses[sequence] for sequence in question.sequences),
            tokens=answer_tokens(question.sequences),
        )
        for question in questions
    ]
