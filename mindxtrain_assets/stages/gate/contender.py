"""One side of a comparison: a generation's merged checkpoint, or a base model."""

import gc
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.metrics.objectives import objective_of
from mindxtrain_assets.metrics.questions import to_questions
from mindxtrain_assets.metrics.replies import ask
from mindxtrain_assets.metrics.samples import Reply
from mindxtrain_assets.metrics.scorer import Scorer
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.fitting import fit
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import answer_tokens
from mindxtrain_assets.recipe.methods import Method

Costs = dict[str, tuple[float, int]]


@dataclass
class Scores:
    losses: Costs = field(default_factory=dict)
    """By row id or paragraph number: the summed loss, and the tokens that it is summed over."""
    replies: dict[str, Reply] = field(default_factory=dict)
    costs: list[Costs] = field(default_factory=list)
    """As `losses`, in the terms of each method that it was judged by. Lower is better."""


@dataclass(frozen=True)
class Contender:
    base: Path
    checkpoint: Path | None
    execution: Execution
    trust_remote_code: bool
    token_limit: int
    cache: Path
    digests: list[str]
    """The base model's, and then any checkpoint's."""
    date: str | None = None
    """For a chat template that prints one."""

    def score(
        self,
        rows: list[Row],
        paragraphs: list[str],
        to_answer: list[Row],
        new_tokens: int,
        judge_by: Iterable[tuple[Method, list[Row]]] = (),
    ) -> Scores:
        """Scores the model on these. It is loaded and let go again, so that only one is in memory at a time."""
        gc.collect()
        encoder = ChatEncoder(self.base, self.trust_remote_code, self.checkpoint, self.date)
        groups = {row["row_id"]: sequences for row, sequences in fit(rows, encoder, self.token_limit).rows}
        for number, paragraph in enumerate(paragraphs):
            tokens = encoder.tokenizer(paragraph, verbose=False)["input_ids"][: self.token_limit]
            groups[str(number)] = [Sequence(str(number), tuple(tokens), 1)]
        scorer = Scorer(self.base, self.checkpoint, self.execution, self.trust_remote_code, self.cache, self.digests)
        questions = to_questions(fit(to_answer, encoder, self.token_limit))
        replies = ask(scorer, encoder, questions, new_tokens)  # First, as it scores their references on the way.
        losses = scorer.score([sequence for group in groups.values() for sequence in group])
        if not all(map(math.isfinite, losses.values())):
            raise StageError(
                f"The loss of {self.checkpoint or self.base} is NaN or infinite, so it cannot be compared."
            )
        scored = Scores({name: (sum(losses[s] for s in group), answer_tokens(group)) for name, group in groups.items()})
        scored.replies = {question.id: reply for question, reply in zip(questions, replies, strict=True)}
        for method, judged in judge_by:
            if objective := objective_of(method):
                gains = objective(method, scorer, encoder, self.token_limit).gains(judged, new_tokens)
                scored.costs.append({row: (-gain, 1) for row, gain in gains.items()})
            else:
                scored.costs.append(scored.losses)
        return scored
