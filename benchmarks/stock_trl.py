"""The baseline: SFTTrainer with its own tokenizing, collating and loss."""

import random
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import TrainerCallback
from trl import SFTConfig, SFTTrainer

from benchmarks.generation import Generation
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.recipe.methods import Lora


class _Stopwatch(TrainerCallback):
    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.start = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.seconds = time.perf_counter() - self.start


def train(generation: Generation, out: Path, setting: str, dtype: str, rows: int | None) -> dict[str, Any]:
    recipe = generation.recipe
    method, optimizer, per_step = recipe.train.method, recipe.train.optimizer, recipe.train.batch.rows_per_step
    assert isinstance(method, Lora)
    everything = generation.trained_rows()
    chosen = random.Random(0).sample(everything, min(rows or len(everything), len(everything)))
    pairs = [{"prompt": row["messages"][:-1], "completion": row["messages"][-1:]} for row in chosen]
    batch = 1 if setting == "packing" else int(setting.removeprefix("batch"))
    # A pack holds a varying number of rows, so its steps have the right number only on average.
    mean_tokens = read_json(generation.path / "shards" / "index.json")["tokens"] / len(everything)
    rows_at_once = max(1, recipe.data.seq_len // mean_tokens) if setting == "packing" else batch
    watch = _Stopwatch()
    trainer = SFTTrainer(
        model=str(generation.model_dir),
        train_dataset=Dataset.from_list(pairs),
        peft_config=LoraConfig(
            task_type="CAUSAL_LM", r=method.r, lora_alpha=method.alpha, target_modules=list(method.target_modules)
        ),
        callbacks=[watch],
        args=SFTConfig(
            output_dir=str(out),
            model_init_kwargs={"dtype": dtype},
            use_cpu=generation.execution.device == "cpu",
            bf16=dtype == "bfloat16",
            activation_checkpointing=False,
            packing=setting == "packing",
            max_length=recipe.data.seq_len,
            per_device_train_batch_size=batch,
            gradient_accumulation_steps=max(1, round(per_step / rows_at_once)),
            num_train_epochs=1,
            optim=optimizer.name,
            learning_rate=optimizer.lr,
            adam_beta1=optimizer.betas[0],
            adam_beta2=optimizer.betas[1],
            weight_decay=optimizer.weight_decay,
            max_grad_norm=optimizer.grad_clip,
            lr_scheduler_type=recipe.train.schedule.type,
            warmup_steps=int(recipe.train.schedule.warmup_ratio * -(-len(chosen) // per_step)),
            seed=generation.seed,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            logging_steps=1,
        ),
    )
    trainer.train()
    trainer.model.save_pretrained(out / "checkpoint")
    return {"rows": len(chosen), "seconds": watch.seconds}
