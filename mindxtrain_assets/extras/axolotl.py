"""An Axolotl config that trains as the recipe does."""

from pathlib import Path
from typing import Any, NamedTuple

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.data.sources import dream_endings
from mindxtrain_assets.recipe.methods import (
    BUILT_IN_REWARDS,
    Cpt,
    Dpo,
    Full,
    Grpo,
    Gspo,
    Kto,
    Lora,
    Method,
    Orpo,
    Preference,
    QLora,
    Sampled,
)
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.recipe.sources import SOURCES

Config = dict[str, Any]
HOOKS = "mindxtrain_assets.export.hooks"
_HUB = SOURCES["hf"]
"""The one download that Axolotl can make itself."""
_RENAMED = {"optim": "optimizer", "lr_scheduler_type": "lr_scheduler"}
_FILE_TYPES = {".parquet": "parquet", ".csv": "csv"}
_ONLY_OURS = ("data.fields.guess", "data.noise", "train.kl_to_base", "train.schedule.recent_share", "eval.golden")
_CHAT = {"type": "chat_template", "field_messages": "messages", "roles_to_train": ["assistant"]}


class _Export(NamedTuple):
    """How Axolotl trains a method."""

    dataset: Config
    row_keys: str = ""
    """What its rows must have. Without any, our hooks read them."""
    beta_key: str = "rl_beta"
    notes: tuple[str, ...] = ()


_PAIRS = "chosen and rejected, each a whole conversation"
_EXPORTS: dict[type[Method], _Export] = {
    **dict.fromkeys((Full, Lora, QLora), _Export(_CHAT, "messages")),
    **dict.fromkeys((Grpo, Gspo), _Export({"type": f"{HOOKS}.prompts"})),
    Cpt: _Export({"type": "completion", "field": "text"}, "text"),
    Dpo: _Export({"type": "chat_template.argilla_chat"}, _PAIRS),
    Orpo: _Export({"type": "chat_template.argilla"}, _PAIRS, "orpo_alpha"),
    Kto: _Export(
        {"type": f"{HOOKS}.judged"}, notes=("Set kto_desirable_weight or kto_undesirable_weight to balance the rows.",)
    ),
}


def _source(recipe: Recipe) -> Config:
    data = recipe.data
    if data.fields.paths():
        raise InputError("data.fields: Axolotl maps columns in its own way. Export without it, then map them there.")
    if data.transforms:
        raise InputError("data.transforms: Axolotl would not call them. Export without it, and transform the files.")
    if data.declaration is _HUB:
        split = data.split + (f"[:{data.max_samples}]" if data.max_samples else "")
        return {"path": data.hf_id, "name": data.hf_config, "revision": data.revision, "split": split}
    if not data.is_on_disk:
        raise InputError(f"data.source: Axolotl cannot read {data.source}. Save the rows, and pass --data PATH.")
    path = Path(str(data.path))
    patterns = [f"*{ending}" for ending in dream_endings(data)] if data.declaration.has_dreams else ["*.jsonl"]
    is_folder = path.is_dir() or not path.suffix
    files = [str(path / "**" / pattern) for pattern in patterns] if is_folder else [str(path)]
    kind = _FILE_TYPES.get(path.suffix, "json")
    return {"path": kind, "ds_type": kind, "data_files": files, "split": "train"}


def _method(method: Method, export: _Export) -> Config:
    config: Config = {}
    if adapter := method.trained_adapter:
        config = {
            "adapter": "qlora" if method.frozen_bits == 4 else "lora",
            "lora_r": adapter.r,
            "lora_alpha": adapter.alpha,
            "lora_dropout": adapter.dropout,
            "lora_target_modules": list(adapter.target_modules),
        }
    if method.frozen_bits:
        config[f"load_in_{method.frozen_bits}bit"] = True
    if isinstance(method, Preference):
        config |= {"rl": method.kind, export.beta_key: method.beta, "remove_unused_columns": False}
    if isinstance(method, Sampled):
        if own := [name for name in method.rewards if name not in BUILT_IN_REWARDS]:
            raise InputError(
                f"train.method.rewards: Axolotl calls rewards in another way than {own[0]} expects. Export with "
                "--set 'train.method.rewards=[exact_answer]', then put yours in trl.reward_funcs."
            )
        rewards = {"use_vllm": False, "reward_funcs": [f"{HOOKS}.{name}" for name in method.rewards]}
        config |= {"rl": "grpo", "trl": method.trl_options() | rewards}
    return config


def _notes(recipe: Recipe, keys: str) -> list[str]:
    data, method = recipe.data, recipe.train.method
    notes = ["Axolotl makes its own split, by row, and does none of mindxtrain's curation, evaluation or quantization."]
    notes += [f"Rows must have the keys {keys}." if keys else "Axolotl's Python must be able to import mindxtrain."]
    if data.max_samples and data.declaration is not _HUB:
        notes.append("data.max_samples is not carried over.")
    ours = [key for key in _ONLY_OURS if key in recipe.flat()]
    notes += [f"Not carried over: {', '.join(ours)}."] if ours else []
    if not method.trained_adapter:
        notes.append("Axolotl trains all weights in the compute dtype, without float32 copies.")
    return notes


def to_axolotl(recipe: Recipe) -> tuple[Config, list[str]]:
    """Axolotl's config for the recipe, with notes on what differs."""
    train, model = recipe.train, recipe.model
    if (export := _EXPORTS.get(type(train.method))) is None:
        raise InputError(f"train.method.kind: {train.method.kind} has no export to Axolotl. Choose another.")
    form, keys = export.dataset, export.row_keys
    if "alpaca" in recipe.data.hf_id.lower() and form is _CHAT:
        form, keys = {"type": "alpaca"}, "instruction, input and output; Axolotl puts them in Alpaca's own prompt"
    asked = (train.precision, model.torch_dtype)
    is_float32 = "float32" in asked or train.backend == "trl_cpu"
    config = {
        "base_model": model.name,
        "revision_of_model": model.revision,
        "trust_remote_code": model.trust_remote_code,
        "chat_template": "tokenizer_default_fallback_chatml",
        "datasets": [{key: value for key, value in (_source(recipe) | form).items() if value is not None}],
        "val_set_size": recipe.data.holdout_share,
        "sequence_len": recipe.data.seq_len,
        "sample_packing": recipe.data.packing and train.method.imitates,
        **_method(train.method, export),
        **{_RENAMED.get(key, key): value for key, value in train.transformers_options().items()},
        "warmup_ratio": train.schedule.warmup_ratio,
        "num_epochs": train.schedule.epochs,
        "micro_batch_size": train.batch.per_device,
        "gradient_accumulation_steps": train.batch.grad_accum,
        "bf16": not is_float32 and "float16" not in asked,
        "fp16": not is_float32 and "float16" in asked,
        "gradient_checkpointing": train.gradient_checkpointing,
        "attn_implementation": model.attn_implementation,
        "logging_steps": train.logging_steps,
        "seed": recipe.meta.seed,
        "output_dir": f"out/axolotl/{recipe.meta.run_name}",
    }
    notes = [*_notes(recipe, keys), *export.notes]
    if train.schedule.type == "wsd":
        config["lr_scheduler_kwargs"] = {"num_decay_steps": 1}
        notes.append("Set lr_scheduler_kwargs.num_decay_steps to a tenth of the steps, which depend on the data.")
    if config["sample_packing"]:
        notes.append("With sample_packing, Axolotl's batch counts packs, so a step holds more rows.")
    if train.fsdp.enabled and recipe.processes > 1:
        policy = "TRANSFORMER_BASED_WRAP" if train.fsdp.auto_wrap else None
        sharding = {"auto_wrap_policy": policy, "reshard_after_forward": True, "state_dict_type": "FULL_STATE_DICT"}
        config |= {"fsdp_version": 2, "fsdp_config": {key: value for key, value in sharding.items() if value}}
    return {key: value for key, value in config.items() if value is not None}, notes
