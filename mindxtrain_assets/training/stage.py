"""The `checkpoint` stage: a LoRA adapter trained on the packed shards, as the plan says."""

import os
import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import set_seed

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.engine.adapter import add_adapter
from mindxtrain_assets.engine.loading import load_model
from mindxtrain_assets.engine.plan import read_execution
from mindxtrain_assets.lineage.job import Job, Outcome
from mindxtrain_assets.lineage.roots import BaseModelPin, read_pin
from mindxtrain_assets.packing.chat import ChatEncoder
from mindxtrain_assets.packing.shards import read_shards
from mindxtrain_assets.packing.steps import plan_steps
from mindxtrain_assets.recipe.train import Lora
from mindxtrain_assets.training.progress import Progress
from mindxtrain_assets.training.trainer import TreeTrainer


def _update_norm(model: Any) -> float:
    """The size of what was learned. Each adapter has one factor that starts at zero."""
    zeros = [p for name, p in model.named_parameters() if "lora_B" in name or "lora_embedding_A" in name]
    if not all(p.isfinite().all() for p in model.parameters() if p.requires_grad):
        raise StageError("Training left NaN or infinite weights. Lower train.optimizer.lr.")
    norm = float(torch.stack([p.detach().double().norm() for p in zeros]).norm())
    if norm == 0:
        raise StageError(
            "Training did not move the weights: every step had a learning rate or gradient of 0. "
            "Lower train.schedule.warmup_ratio, or train on more rows or epochs."
        )
    return norm


def _save(model: Any, encoder: ChatEncoder, pin: BaseModelPin, folder: Path) -> None:
    model.save_pretrained(folder, save_embedding_layers=False)
    encoder.save(folder)
    # PEFT writes this machine's cache path, an unordered set and a blank model card.
    (folder / "README.md").unlink(missing_ok=True)
    config = read_json(folder / "adapter_config.json")
    config.update(
        base_model_name_or_path=pin.name,
        revision=pin.revision,
        target_modules=sorted(config["target_modules"]),
    )
    write_json(folder / "adapter_config.json", config)


def _set_niceness(level: int) -> list[str]:
    if level:
        try:
            os.setpriority(os.PRIO_PROCESS, 0, level)
        except PermissionError:
            return [f"train.cpu_throttle.nice_level: no effect, this user may not set {level}."]
    return []


def run(job: Job) -> Outcome:
    recipe, train = job.recipe, job.recipe.train
    if train.import_checkpoint:
        shutil.copytree(train.import_checkpoint, job.output, copy_function=shutil.copyfile)
        note = "The checkpoint was imported. Its rows are unknown, and it may have seen the hold-out."
        return Outcome({"imported": True}, [note])

    assert isinstance(train.method, Lora)
    notes = _set_niceness(train.cpu_throttle.nice_level)
    execution = read_execution(job.input("autotune_plan"))
    sequences = read_shards(job.input("packed_shards"))
    steps = plan_steps(sequences, train.batch.rows_per_step, train.schedule.epochs, recipe.meta.seed)
    encoder = ChatEncoder(job.model_dir, recipe.model.trust_remote_code)
    model = load_model(job.model_dir, execution, recipe.model.trust_remote_code)
    set_seed(recipe.meta.seed % 2**32)
    model = add_adapter(model, train.method, execution)

    progress = Progress(steps, job.log)
    TreeTrainer(model, encoder.tokenizer, steps, recipe, execution, job.scratch, progress).train()
    summary = {
        "imported": False,
        "steps": len(steps),
        "rows_per_second": progress.rows[-1] / progress.seconds,
        "training_seconds": progress.seconds,
        "trainable_parameters": model.get_nb_trainable_parameters()[0],
        "update_norm": _update_norm(model),
        "execution": execution.model_dump(),
        "curve": progress.curve,
    }
    _save(model, encoder, read_pin(job.input("base_model")), job.output)
    return Outcome(summary, notes)
