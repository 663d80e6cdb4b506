"""The model that a training starts with, the proof that it moved, and the checkpoint folder."""

from pathlib import Path
from typing import Any

import torch
from transformers import set_seed

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.engine.adapter import compute_in, make_trainable
from mindxtrain_assets.model.engine.loading import load_model, load_trained
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.stock import check_saved_chat
from mindxtrain_assets.model.merged import is_adapter
from mindxtrain_assets.pipeline.job import Job
from mindxtrain_assets.provenance.artifacts import BASE_MODEL
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.stages.checkpoint.continuing import CONFIG, load_into, widened
from mindxtrain_assets.stages.checkpoint.fetch import Start
from mindxtrain_assets.stages.checkpoint.process_group import ProcessGroup, local, shard, whole_weights
from mindxtrain_assets.stages.checkpoint.trainer_mixin import trained

# A copy of every weight would not fit, so the movement of a large tensor is judged on this many of its numbers.
WATCHED = 1 << 20


def _load(job: Job[Start], execution: Execution) -> Any:
    """What is to be sharded waits on the CPU. A parent's adapter is merged in, unless an adapter goes on from it."""
    method, parent = job.recipe.train.method, job.external.parent_checkpoint
    trusted, bits = job.recipe.model.trust_remote_code, method.frozen_bits
    where = execution if bits or execution.sharding == "none" else execution.model_copy(update={"device": "cpu"})
    if parent and not method.trained_adapter:
        return load_trained(job.model_dir, parent, where, trusted)
    return load_model(parent if parent and not is_adapter(parent) else job.model_dir, where, trusted, bits)


def starting_model(job: Job[Start], execution: Execution) -> Any:
    method, model, parent = job.recipe.train.method, _load(job, execution), job.external.parent_checkpoint
    set_seed(job.recipe.meta.seed % 2**32)
    if (adapter := method.trained_adapter) and not method.imitates:
        compute_in(model, execution)
    if not (adapter and parent and is_adapter(parent)):
        return make_trainable(model, adapter, execution)
    adapter = widened(adapter, parent)
    load_into(model := make_trainable(model, adapter, execution), adapter, parent)
    return model


def notes_on_shape(job: Job[Start]) -> list[str]:
    """Says where going on from the parent gives another checkpoint than the recipe describes."""
    adapter, parent = job.recipe.train.method.trained_adapter, job.external.parent_checkpoint
    instead = "For the recipe's own adapter, set incremental.start=relearn."
    if adapter and parent and not is_adapter(parent):
        return [f"The parent is a whole model, so the adapter is merged into it and saved as one. {instead}"]
    if adapter and parent and (wider := widened(adapter, parent)) != adapter:
        shape = f"rank {wider.r} on {', '.join(wider.target_modules)}"
        return [f"To hold the parent's, the adapter has {shape}. {instead}"]
    return []


def reference_model(job: Job[Start], execution: Execution, group: ProcessGroup) -> Any:
    if not job.recipe.train.method.has_reference:
        return None
    model = _load(job, execution).requires_grad_(False)
    compute_in(model, execution)
    if execution.sharding != "none":
        shard(model, group, execution)
    return model


def watched(model: Any) -> torch.Tensor:
    """A sample of the trained weights. Of an adapter, the factor that starts at zero and moves first."""
    named = trained(model)
    outer = [p for name, p in named.items() if "lora_B" in name or "lora_embedding_A" in name]
    flat = (local(parameter).flatten() for parameter in outer or named.values())
    return torch.cat([numbers[:: 1 + len(numbers) // WATCHED].cpu() for numbers in flat])


def update_norm(model: Any, before: torch.Tensor, group: ProcessGroup) -> float:
    if group.any(not all(local(parameter).isfinite().all() for parameter in trained(model).values())):
        raise StageError("Training left NaN or infinite weights. Lower train.optimizer.lr.")
    norm = float((watched(model) - before).norm(dtype=torch.float64))
    if not group.any(norm > 0):
        raise StageError(
            "Training did not move the weights: every step had a learning rate or gradient of 0. Lower "
            "train.schedule.warmup_ratio, train on more rows or epochs, or use rewards that some answers earn."
        )
    return norm


def _save_adapter(model: Any, job: Job[Start], weights: dict[str, torch.Tensor], folder: Path) -> None:
    model.save_pretrained(folder, selected_adapters=["default"], save_embedding_layers=False, state_dict=weights)
    # PEFT writes this machine's cache path, an unordered set and a blank model card.
    (folder / "README.md").unlink(missing_ok=True)
    pin, config = read_pin(job.input(BASE_MODEL)), read_json(folder / CONFIG)
    config.update(base_model_name_or_path=pin.name, revision=pin.revision)
    write_json(folder / CONFIG, config | {"target_modules": sorted(config["target_modules"])})


def _save_whole(
    model: Any, encoder: ChatEncoder, job: Job[Start], dtype: str, weights: dict[str, torch.Tensor]
) -> None:
    model.config.use_cache, model.generation_config.eos_token_id = True, encoder.stop_tokens
    model.save_pretrained(job.output, state_dict=weights)
    config = read_json(job.output / "config.json")
    names_as_stored = [name.removeprefix("FSDP") for name in config["architectures"]]
    write_json(job.output / "config.json", config | {"dtype": dtype, "architectures": names_as_stored})


def save(model: Any, encoder: ChatEncoder, job: Job[Start], execution: Execution, group: ProcessGroup) -> None:
    """An adapter is saved in float32, and a whole model in the dtype that it computed in."""
    has_adapter, parent = job.recipe.train.method.trained_adapter is not None, job.external.parent_checkpoint
    dtype, names = torch.float32 if has_adapter else getattr(torch, execution.dtype), set(trained(model))
    if not has_adapter:
        names |= {name for name, _ in model.named_buffers()}
    weights = whole_weights(model, group, names, dtype)
    if group.rank:
        return
    if not has_adapter:
        _save_whole(model, encoder, job, execution.dtype, weights)
    elif parent and not is_adapter(parent):  # The adapter would be wrong on the base, and gc may free the parent.
        _save_adapter(model, job, weights, adapter := job.scratch / "adapter")
        on_cpu = execution.model_copy(update={"device": "cpu"})
        merged = load_trained(parent, adapter, on_cpu, job.recipe.model.trust_remote_code)
        _save_whole(merged, encoder, job, execution.dtype, merged.state_dict())
    else:
        _save_adapter(model, job, weights, job.output)
    encoder.save(job.output)
    if not is_adapter(job.output):
        check_saved_chat(job.output, encoder, job.recipe.model.trust_remote_code)
