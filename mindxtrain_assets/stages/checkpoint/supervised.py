"""full, cpt, lora and qlora: TRL's SFTTrainer, fed one planned step at a time.

TRL keeps the optimizer, schedule, clipping and callbacks. The forward and backward passes are ours, because a
step is a varying number of prefix trees whose labels are (position, target) pairs.
"""

import math
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from trl import SFTConfig, SFTTrainer

from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.model.encoding.steps import plan_steps, recent_steps
from mindxtrain_assets.model.encoding.tree import Sequence, build_tree, pack
from mindxtrain_assets.model.engine.runner import answer_tokens, make_runner
from mindxtrain_assets.model.engine.trees import TreeRunner
from mindxtrain_assets.stages.checkpoint.kl_penalty import KlPenalty
from mindxtrain_assets.stages.checkpoint.setup import Setup
from mindxtrain_assets.stages.checkpoint.trainer_mixin import TrainerMixin

_IDLE = [Sequence("", (0, 0), 1)]


class TreeTrainer(TrainerMixin, SFTTrainer):
    def __init__(self, setup: Setup) -> None:
        recipe, self.execution = setup.recipe, setup.execution
        schedule, sequences, seed = recipe.train.schedule, setup.sequences, recipe.meta.seed
        self.steps = plan_steps(sequences, setup.rows_per_step, schedule.epochs, seed)
        more_rows = schedule.recent_share * schedule.epochs * len({sequence.row_id for sequence in sequences})
        self.steps += recent_steps(sequences, setup.recent_rows, more_rows, setup.rows_per_step, seed)
        one_step = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 1}
        super().__init__(
            setup,
            args=setup.arguments(SFTConfig, len(self.steps), dataset_kwargs={"skip_prepare_dataset": True}, **one_step),
            train_dataset=Dataset.from_dict({"step": list(range(len(self.steps)))}),
            data_collator=lambda items: items[0],
        )
        self.runner = make_runner(setup.model, setup.execution)
        if recipe.train.method.trained_adapter:
            self.runner.freeze(releases_weights=True, learns=True)
        self.penalty = self._kl_penalty(setup)

    def _kl_penalty(self, setup: Setup) -> KlPenalty | None:
        """Its seed comes from the first step's rows, so that each generation of a line is held on other text."""
        train = setup.recipe.train
        applies = train.kl_to_base and train.method.trained_adapter and self.group.size == 1
        if not (applies and isinstance(self.runner, TreeRunner)):
            return None
        seed = int(digest_json([sequence.row_id for sequence in self.steps[0]])[:8], 16)
        return KlPenalty(self.runner, setup.encoder, train.kl_to_base, len(self.steps), seed)

    def _passes(self, step: list[Sequence]) -> list[list[Sequence] | None]:
        """This rank's share. FSDP gathers weights on every pass, so a rank that has run out must still make one."""
        rank, size = self.group.rank, self.group.size
        if size == 1:
            return [step]
        most = min(self.execution.pack_tokens, math.ceil(len(build_tree(step).tokens) / size))
        is_isolated = self.execution.attention_path == "isolated"
        packs: list[Any] = [[each] for each in step] if is_isolated else [tree.sequences for tree in pack(step, most)]
        return (packs + [None] * (-len(packs) % size))[rank::size]

    def learn(self, model: Any, inputs: dict[str, int], *_: Any) -> Tensor:
        model.train()
        step, scaler = self.steps[inputs["step"]], self.accelerator.scaler
        scale = float(scaler.scale(torch.ones((), device=self.group.device))) if scaler else 1
        count = answer_tokens(step) / self.group.size / scale  # The ranks' gradients are averaged.
        losses = [self.runner.backward(own or _IDLE, count if own else math.inf) for own in self._passes(step)]
        if self.penalty:
            self.penalty.backward(inputs["step"], scale)
        return torch.stack(losses).sum() / scale
