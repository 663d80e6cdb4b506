"""TRL's SFTTrainer, fed one planned step at a time.

TRL keeps the optimizer, schedule, clipping and callbacks. The forward and backward passes are ours, because a
step is a varying number of prefix trees whose labels are (position, target) pairs.
"""

import math
import os
from pathlib import Path
from typing import Any

from datasets import Dataset
from torch import Tensor
from transformers import PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.engine.plan import Execution
from mindxtrain_assets.engine.runner import make_runner
from mindxtrain_assets.packing.tree import Sequence
from mindxtrain_assets.recipe.schema import Recipe

_SCHEDULES = {
    "cosine": "cosine",
    "linear": "linear",
    "constant": "constant_with_warmup",
    "wsd": "warmup_stable_decay",
}
WSD_DECAY_SHARE = 0.1


def _arguments(recipe: Recipe, execution: Execution, steps: int, lr_scale: float, scratch: Path) -> Any:
    optimizer, schedule = recipe.train.optimizer, recipe.train.schedule
    warmup = int(schedule.warmup_ratio * steps)
    decay = min(math.ceil(WSD_DECAY_SHARE * steps), steps - warmup)
    if execution.device != "cpu":
        os.environ["ACCELERATE_TORCH_DEVICE"] = execution.device
    arguments = SFTConfig(
        output_dir=str(scratch),
        use_cpu=execution.device == "cpu",
        seed=recipe.meta.seed % 2**32,
        per_device_train_batch_size=1,
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        optim=optimizer.name,
        learning_rate=optimizer.lr * lr_scale,
        adam_beta1=optimizer.betas[0],
        adam_beta2=optimizer.betas[1],
        weight_decay=optimizer.weight_decay,
        max_grad_norm=optimizer.grad_clip,
        lr_scheduler_type=_SCHEDULES[schedule.type],
        lr_scheduler_kwargs={"num_decay_steps": decay} if schedule.type == "wsd" else {},
        warmup_steps=warmup,
        # The model is already in the plan's dtype, with checkpointing as the plan says.
        bf16=False,
        activation_checkpointing=False,
        logging_steps=recipe.train.logging_steps,
        logging_nan_inf_filter=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    arguments._n_gpu = min(1, arguments.n_gpu)  # Trainer would spread over every GPU that it sees.
    return arguments


class TreeTrainer(SFTTrainer):
    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        steps: list[list[Sequence]],
        recipe: Recipe,
        execution: Execution,
        lr_scale: float,
        scratch: Path,
        callbacks: list[TrainerCallback],
    ) -> None:
        super().__init__(
            model=model,
            args=_arguments(recipe, execution, len(steps), lr_scale, scratch),
            train_dataset=Dataset.from_dict({"step": list(range(len(steps)))}),
            data_collator=lambda items: items[0],
            processing_class=tokenizer,
            callbacks=callbacks,
        )
        self.remove_callback(PrinterCallback)
        self.steps = steps
        self.runner = make_runner(model, execution)

    def _send_telemetry(self) -> None:
        """TRL reports each trainer to the Hub; nothing leaves this machine."""

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """TRL writes one with each save."""

    def training_step(self, model: Any, inputs: dict[str, int], num_items_in_batch: Any = None) -> Tensor:
        model.train()
        loss = self.runner.backward(self.steps[inputs["step"]])
        if not loss.isfinite():
            raise StageError(
                f"The loss is {loss.item()} at step {inputs['step'] + 1}. "
                "Lower train.optimizer.lr, or set train.precision=float32."
            )
        return loss.to(self.args.device)
