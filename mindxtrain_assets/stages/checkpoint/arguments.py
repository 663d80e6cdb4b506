"""The recipe's optimizer, schedule and precision, as any TRL trainer takes them."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.stages.checkpoint.team import Team

_SCHEDULES = {
    "cosine": "cosine",
    "linear": "linear",
    "constant": "constant_with_warmup",
    "wsd": "warmup_stable_decay",
}
_OPTIMIZERS = {"lion": "lion_32bit"}
WSD_DECAY_SHARE = 0.1


@dataclass(frozen=True)
class Setup:
    recipe: Recipe
    execution: Execution
    team: Team
    lr_scale: float
    scratch: Path
    callbacks: list[TrainerCallback]

    def arguments(self, config: Any, steps: int, **more: Any) -> Any:
        """`config` is the trainer's own class of arguments."""
        train, device = self.recipe.train, self.execution.device
        optimizer, schedule = train.optimizer, train.schedule
        warmup = int(schedule.warmup_ratio * steps)
        decay = min(math.ceil(WSD_DECAY_SHARE * steps), steps - warmup)
        if device != "cpu":
            os.environ["ACCELERATE_TORCH_DEVICE"] = device
        # Weights are placed by whatever loads or shards them.
        placed = type(config.__name__, (config,), {"place_model_on_device": False})
        arguments = placed(
            output_dir=str(self.scratch / f"rank-{self.team.rank}"),
            use_cpu=device == "cpu",
            seed=(self.recipe.meta.seed + self.team.rank) % 2**32,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            optim=_OPTIMIZERS.get(optimizer.name, optimizer.name),
            learning_rate=optimizer.lr * self.lr_scale,
            adam_beta1=optimizer.betas[0],
            adam_beta2=optimizer.betas[1],
            weight_decay=optimizer.weight_decay,
            max_grad_norm=optimizer.grad_clip,
            lr_scheduler_type=_SCHEDULES[schedule.type],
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
        arguments._n_gpu = min(1, arguments.n_gpu)  # Trainer would spread over every GPU that it sees.
        return arguments
