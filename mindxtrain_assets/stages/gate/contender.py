"""One side of a comparison: a generation's merged checkpoint, or a base model."""

import gc
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.metrics.objectives import Judged, rewards_of
from mindxtrain_assets.metrics.questions import to_questions
from mindxtrain_assets.metrics.replies import Reply, ask
from mindxtrain_assets.metrics.rewards import load_rewards
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.fitting import fit
from mindxtrain_assets.model.encoding.for_method import takes
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.loading import load_model, load_trained
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import Runner, answer_tokens, make_runner
from mindxtrain_assets.recipe.methods import Method, Preference, Sampled, imitates

Costs = dict[str, tuple[float, int]]


@dataclass
class Marks:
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
    date: str | None = None
    """For a chat template that prints one."""

    def _costs(self, method: Method, rows: list[Row], runner: Runner, encoder: ChatEncoder, new_tokens: int) -> Costs:
        if isinstance(method, Preference):
            judged = Judged(runner, fit(rows, encoder, self.token_limit, takes(method.kind)))
            return {row: (-margin, 1) for row, margin in judged.margins().items()}
        assert isinstance(method, Sampled)
        questions, rewards = to_questions(fit(rows, encoder, self.token_limit)), load_rewards(method)
        replies = ask(runner, encoder, questions, new_tokens) if questions else []
        return {
            question.sequences[0].row_id: (-sum(rewards_of(rewards, question, reply, encoder).values()), 1)
            for question, reply in zip(questions, replies, strict=True)
        }

    def sit(
        self,
        rows: list[Row],
        paragraphs: list[str],
        to_answer: list[Row],
        new_tokens: int,
        judge_by: Iterable[tuple[Method, list[Row]]] = (),
    ) -> Marks:
        """Loads the model and lets it go again, so that only one is in memory at a time."""
        gc.collect()
        encoder = ChatEncoder(self.base, self.trust_remote_code, self.checkpoint, self.date)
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
        marks.costs = [
            marks.losses if imitates(method) else self._costs(method, judged, runner, encoder, new_tokens)
            for method, judged in judge_by
        ]
        return marks
