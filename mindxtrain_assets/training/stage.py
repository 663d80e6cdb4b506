"""The `checkpoint` stage: a LoRA adapter trained on the packed shards, as the plan says."""

import os
import shutil
from pathlib import Path
from typing import Any

import torch
from peft import load_peft_weights, set_peft_model_state_dict
from transformers import set_seed

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.engine.adapter import add_adapter
from mindxtrain_assets.engine.loading import load_model
from mindxtrain_assets.engine.plan import read_execution
from mindxtrain_assets.lineage.ancestry import Learned, read_parent
from mindxtrain_assets.lineage.job import Job, Outcome
from mindxtrain_assets.lineage.roots import BaseModelPin, read_pin
from mindxtrain_assets.lineage.stages import LEARNED
from mindxtrain_assets.packing.chat import ChatEncoder
from mindxtrain_assets.packing.shards import INDEX, read_shards
from mindxtrain_assets.packing.steps import plan_steps
from mindxtrain_assets.recipe.train import Lora
from mindxtrain_assets.training.progress import Progress, loss_curve
from mindxtrain_assets.training.resume import Saves
from mindxtrain_assets.training.trainer import TreeTrainer


def _outer_factors(model: Any) -> torch.Tensor:
    """Each adapter has one factor that starts at zero, and moves first."""
    factors = [p for name, p in model.named_parameters() if "lora_B" in name or "lora_embedding_A" in name]
    return torch.cat([factor.detach().flatten().cpu() for factor in factors])


def _update_norm(model: Any, before: torch.Tensor) -> float:
    if not all(p.isfinite().all() for p in model.parameters() if p.requires_grad):
        raise StageError("Training left NaN or infinite weights. Lower train.optimizer.lr.")
    norm = float((_outer_factors(model) - before).norm(dtype=torch.float64))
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
        write_json(job.staging / LEARNED, Learned(is_known=False).model_dump(mode="json"))
        note = "The checkpoint was imported. Its rows are unknown, and it may have seen the hold-out."
        return Outcome({"imported": True}, [note])

    assert isinstance(train.method, Lora)
    notes = _set_niceness(train.cpu_throttle.nice_level)
    execution = read_execution(job.input("autotune_plan"))
    shards = job.input("packed_shards")
    steps = plan_steps(read_shards(shards), train.batch.rows_per_step, train.schedule.epochs, recipe.meta.seed)
    encoder = ChatEncoder(job.model_dir, recipe.model.trust_remote_code)
    model = load_model(job.model_dir, execution, recipe.model.trust_remote_code)
    set_seed(recipe.meta.seed % 2**32)
    model = add_adapter(model, train.method, execution)

    parent = read_parent(job.input("parent"))
    if parent.origin:
        set_peft_model_state_dict(model, load_peft_weights(job.given["parent_checkpoint"], device=execution.device))
    before, lr_scale = _outer_factors(model), recipe.incremental.lr_scale if parent.origin else 1.0

    progress, saves = Progress(steps, job.log), Saves(job.resume, train.save_seconds)
    trainer = TreeTrainer(model, encoder.tokenizer, steps, recipe, execution, lr_scale, job.scratch, [progress, saves])
    trainer.train(resume_from_checkpoint=saves.latest())
    summary = {
        "imported": False,
        "steps": len(steps),
        "resumed_after_step": progress.first,
        "rows_per_second": progress.rows_per_second,
        "training_seconds": progress.seconds,
        "trainable_parameters": model.get_nb_trainable_parameters()[0],
        "update_norm": _update_norm(model, before),
        "execution": execution.model_dump(),
        "curve": loss_curve(trainer.state),
    }
    _save(model, encoder, read_pin(job.input("base_model")), job.output)
    learned = Learned(
        trained=tuple(sorted({sequence.row_id for step in steps for sequence in step})),
        inherited=parent.learned.inherited,
        prompt_ids=tuple(sorted({*parent.learned.prompt_ids, *read_json(shards / INDEX)["prompt_ids"]})),
    )
    write_json(job.staging / LEARNED, learned.model_dump(mode="json"))
    return Outcome(summary, notes)
