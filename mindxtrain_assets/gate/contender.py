"""One side of a comparison: a generation's merged checkpoint, or a base model."""

import gc
import math
from dataclasses import dataclass, field
from pathlib import Path

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.corpus.rows import Row
from mindxtrain_assets.engine.loading import load_model, load_trained
from mindxtrain_assets.engine.plan import Execution
from mindxtrain_assets.engine.runner import answer_tokens, make_runner
from mindxtrain_assets.evaluation.questions import to_questions
from mindxtrain_assets.evaluation.replies import Reply, ask
from mindxtrain_assets.packing.chat import ChatEncoder
from mindxtrain_assets.packing.fitting import fit
from mindxtrain_assets.packing.tree import Sequence


@dataclass
class Marks:
    losses: dict[str, tuple[float, int]] = field(default_factory=dict)
    """By row id or paragraph number: the summed loss, and the tokens that it is summed over."""
    replies: dict[str, Reply] = field(default_factory=dict)


@dataclass(frozen=True)
class Contender:
    base: Path
    checkpoint: Path | None
    execution: Execution
    trust_remote_code: bool
    token_limit: int

    def sit(self, rows: list[Row], paragraphs: list[str], to_answer: list[Row], new_tokens: int) -> Marks:
        """Loads the model and lets it go again, so that only one is in memory at a time."""
        gc.collect()
        encoder = ChatEncoder(self.base, self.trust_remote_code)
        groups = {row["row_id"]: sequences for row, sequences in fit(rows, encoder, self.token_limit).rows}
        for number, paragraph in enumerate(paragraphs):
            tokens = encoder.tokenizer(paragraph, verbose=False)["input_ids"][: self.token_limit]
            groups[str(number)] = [Sequence(str(number), tuple(tokens), 1)]
        if self.checkpoint:
            model = load_trained(self.base, self.checkpoint, self.execution, self.trust_remote_code)
        else:
            model = load_model(self.base, self.execution, self.trust_remote_code)
        runner = make_runner(model, self.execution)
        losses = runner.score([sequence for group in groups.values() for sequence in group])
        if not all(map(math.isfinite, losses.values())):
            raise StageError(
                f"The loss of {self.checkpoint or self.base} is NaN or infinite, so it cannot be compared."
            )
        marks = Marks({name: (sum(losses[s] for s in group), answer_tokens(group)) for name, group in groups.items()})
        if questions := to_questions(fit(to_answer, encoder, self.token_limit)):
            replies = ask(runner, encoder, questions, new_tokens)
            marks.replies = {question.id: reply for question, reply in zip(questions, replies, strict=True)}
        return marks
