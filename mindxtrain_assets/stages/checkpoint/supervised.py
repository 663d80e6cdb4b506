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

from mindxtrain_assets.model.encoding.steps import plan_steps
from mindxtrain_assets.model.encoding.tree import Sequence, build_tree, pack
from mindxtrain_assets.model.engine.runner import answer_tokens, make_runner
from mindxtrain_assets.stages.checkpoint.setup import Setup
from mindxtrain_assets.stages.checkpoint.trainer_mixin import TrainerMixin

_IDLE = [Sequence("", (0, 0), 1)]


class TreeTrainer(TrainerMixin, SFTTrainer):
    def __init__(self, setup: Setup) -> None:
        recipe, self.execution = setup.recipe, setup.execution
        self.steps = plan_steps(setup.sequences, setup.rows_per_step, recipe.train.schedule.epochs, recipe.meta.seed)
        one_step = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 1}
        super().__init__(
            setup,
            args=setup.arguments(SFTConfig, len(self.steps), dataset_kwargs={"skip_prepare_dataset": True}, **one_step),
            train_dataset=Dataset.from_dict({"step": list(range(len(self.steps)))}),
            data_collator=lambda items: items[0],
        )
        self.runner = make_runner(setup.model, setup.execution)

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
        return torch.stack(losses).sum() / scale
