"""Scores a model on each sequence once, for evaluation, the gate and later generations alike."""

import json
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.machine import library_versions
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.loading import load_config, load_model, load_trained
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import Reading, Runner, make_runner, prompt_of
from mindxtrain_assets.model.merged import is_adapter

VERSION = 1
"""Raise it when the engine would give the same model other losses or answers."""


def _loss_key(sequence: Sequence) -> str:
    return digest_json([sequence.tokens, sequence.answer_start, sequence.images])


class Scorer:
    """A base model or its checkpoint. The weights are loaded only if something is asked that was never asked before."""

    def __init__(
        self, base: Path, checkpoint: Path | None, execution: Execution, trusted: bool, cache: Path, digests: list[str]
    ) -> None:
        """`digests` name the weights: the base model's, and then any checkpoint's."""
        self.base, self.checkpoint, self.execution, self.trusted = base, checkpoint, execution, trusted
        is_int16 = execution.int16_matmul and execution.allows_native_matmul
        arithmetic = [execution.device == "cpu", execution.dtype, is_int16, execution.stock_attention]
        self.identity = digest_json([digests, arithmetic])
        self._memo = Memo(cache, "scores", [VERSION, self.identity, library_versions()])

    @cached_property
    def config(self) -> Any:
        is_whole = self.checkpoint and not is_adapter(self.checkpoint)
        return load_config(self.checkpoint if self.checkpoint and is_whole else self.base, self.trusted)

    @cached_property
    def model(self) -> Any:
        """Use it before the first score, after which only the engine can run it."""
        if self.checkpoint:
            return load_trained(self.base, self.checkpoint, self.execution, self.trusted)
        return load_model(self.base, self.execution, self.trusted)

    @cached_property
    def _runner(self) -> Runner:
        (runner := make_runner(self.model, self.execution)).freeze(releases_weights=True)
        return runner

    def _known(self, sequences: list[Sequence], key: Callable[[Sequence], str]) -> dict[Sequence, Any]:
        keys = {sequence: key(sequence) for sequence in sequences}
        stored = self._memo.get(list(keys.values()))
        return {sequence: json.loads(stored[name]) for sequence, name in keys.items() if name in stored}

    def _keep(self, values: dict[str, Any]) -> None:
        self._memo.put({name: json.dumps(value).encode() for name, value in values.items()})

    def score(self, sequences: list[Sequence]) -> dict[Sequence, float]:
        losses = self._known(sequences, _loss_key)
        if missing := [sequence for sequence in sequences if sequence not in losses]:
            losses |= self._runner.score(missing)
            self._keep({_loss_key(sequence): losses[sequence] for sequence in missing})
        return losses

    def score_and_answer(self, sequences: list[Sequence], stop: Collection[int], new_tokens: int) -> Reading:
        def answer_key(sequence: Sequence) -> str:
            return digest_json([sequence.prompt, sequence.images, sorted(stop), new_tokens])

        losses, answered = self._known(sequences, _loss_key), self._known(sequences, answer_key)
        answers = {prompt_of(sequence): answer for sequence, answer in answered.items()}
        if missing := [sequence for sequence in sequences if sequence not in losses or sequence not in answered]:
            found = self._runner.score_and_answer(missing, stop, new_tokens)
            self._keep({_loss_key(each): found.losses[each] for each in missing})
            self._keep({answer_key(each): found.answers[prompt_of(each)] for each in missing})
            losses, answers = losses | found.losses, answers | found.answers
        return Reading(losses, answers)
