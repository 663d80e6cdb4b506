"""What a model says to the hold-out questions, and how likely it finds their references."""

import math
from collections import defaultdict

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.metrics.answers import without_reasoning
from mindxtrain_assets.metrics.exchanges import answer_text, calls_in
from mindxtrain_assets.metrics.questions import Question
from mindxtrain_assets.metrics.samples import Reply
from mindxtrain_assets.metrics.scorer import Scorer
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.dialect import Dialect
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.runner import Reading, answer_tokens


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


def _dialect_for_tools(encoder: ChatEncoder, scorer: Scorer) -> Dialect:
    """A base model without tools was asked through the prelude, and so its calls are read in that spelling."""
    encoder.add_tools()
    return Dialect(encoder, scorer.config)


def ask(scorer: Scorer, encoder: ChatEncoder, questions: list[Question], new_tokens: int) -> list[Reply]:
    reading = _read(scorer, questions, stop := encoder.stop_tokens, new_tokens)
    if not all(map(math.isfinite, reading.losses.values())):
        raise StageError("The model's hold-out loss is NaN or infinite. Lower train.optimizer.lr.")
    dialect = _dialect_for_tools(encoder, scorer) if any(question.has_tools for question in questions) else None
    replies = []
    for question in questions:
        answer = reading.answers[question.prompt]
        reply = Reply(
            text=without_reasoning(encoder.decode(answer)),
            stopped=answer[-1] in stop,
            loss=sum(reading.losses[sequence] for sequence in question.sequences),
            tokens=answer_tokens(question.sequences),
        )
        if dialect and question.has_tools:
            said = [token for token in answer if token not in stop]
            message = dialect.message(question.sequences[0].prompt, said, question.tools)
            reply["calls"] = calls_in(message)
            reply["text"] = answer_text(message) if reply["calls"] else reply["text"]
        replies.append(reply)
    return replies
