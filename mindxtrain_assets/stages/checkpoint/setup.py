"""What every trainer is given: the models, the rows in their order, and the recipe as TRL's arguments."""

import math
import random
from dataclasses import dataclass
from itertools import cycle, groupby, islice
from pathlib import Path
from typing import Any, TypeVar

import torch

from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.pipeline.executor import with_environment
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.stages.checkpoint.process_group import ProcessGroup

T = TypeVar("T")
WSD_DECAY_SHARE = 0.1


def _placed_on(device: str, config: Any, **arguments: Any) -> Any:
    """Trainer knows of no process group, so by itself it would move every rank to GPU 0 and spread over the others."""

    def own_device(self: Any) -> torch.device:
        self._n_gpu = int(self._setup_devices.type != "cpu")
        if self._n_gpu:
            torch.cuda.set_device(device)
        return torch.device(device)

    # Weights are placed by whatever loads or shards them.
    placed = type(config.__name__, (config,), {"device": property(own_device), "place_model_on_device": False})
    with with_environment({"ACCELERATE_TORCH_DEVICE": device}):
        own_device(made := placed(**arguments))
    return made


@dataclass(frozen=True)
class Setup:
    """One rank's part in a training."""

    recipe: Recipe
    execution: Execution
    group: ProcessGroup
    model: Any
    reference: Any
    """A frozen copy of the starting model, if the method needs one."""
    encoder: ChatEncoder
    sequences: list[Sequence]
    lr_scale: float
    scratch: Path
    recent_rows: frozenset[str] = frozenset()
    """The ids of those from each agent's newest dream."""

    @property
    def rows_per_step(self) -> int:
        return self.recipe.train.batch.rows_per_step * self.group.size

    def rows(self) -> list[list[Sequence]]:
        """The sequences of each row. A pair's chosen answer comes first."""
        in_order = sorted(self.sequences, key=lambda sequence: (sequence.row_id, sequence.is_rejected))
        return [list(row) for _, row in groupby(in_order, lambda sequence: sequence.row_id)]

    def in_steps(self, examples: list[T], per_step: int) -> list[list[T]]:
        """Every example once an epoch. TRL would drop a short last step, so the first examples fill it up."""
        rng, epochs = random.Random(self.recipe.meta.seed), self.recipe.train.schedule.epochs
        order = [example for _ in range(epochs) for example in rng.sample(examples, len(examples))]
        order += list(islice(cycle(order), -len(order) % per_step))
        return [order[at : at + per_step] for at in range(0, len(order), per_step)]

    def share(self, steps: list[list[T]]) -> list[T]:
        """This rank's examples, in order."""
        rank, each = self.group.rank, len(steps[0]) // self.group.size
        return [example for step in steps for example in step[rank * each : (rank + 1) * each]]

    def arguments(self, config: Any, steps: int, **more: Any) -> Any:
        """An instance of `config`, the trainer's own class of arguments."""
        train, schedule, device = self.recipe.train, self.recipe.train.schedule, self.execution.device
        more.setdefault("per_device_train_batch_size", train.batch.per_device)
        more.setdefault("gradient_accumulation_steps", train.batch.grad_accum)
        warmup = int(schedule.warmup_ratio * steps)
        decay = min(math.ceil(WSD_DECAY_SHARE * steps), steps - warmup)
        return _placed_on(
            device,
            config,
            output_dir=str(self.scratch / f"rank-{self.group.rank}"),
            use_cpu=device == "cpu",
            seed=(self.recipe.meta.seed + self.group.rank) % 2**32,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            **train.transformers_options(self.lr_scale),
            lr_scheduler_kwargs={"num_decay_steps": decay} if schedule.type == "wsd" else {},
            warmup_steps=warmup,
            # The model already computes in the plan's dtype, with checkpointing as the plan says.
            bf16=False,
            fp16=self.execution.dtype == "float16",
            activation_checkpointing=False,
            logging_steps=train.logging_steps,
            logging_nan_inf_filter=False,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            dataloader_pin_memory=False,
            remove_unused_columns=False,
            **more,
        )
