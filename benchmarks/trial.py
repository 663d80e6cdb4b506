"""One measurement in a process of its own: `python -m benchmarks.trial KIND GENERATION SEED OUT OPTIONS`."""

import json
import random
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest import mock

import torch

from benchmarks import stock_trl
from benchmarks.generation import Generation
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.machine import peak_memory_bytes
from mindxtrain_assets.data.rows import draw_prompts, read_side
from mindxtrain_assets.metrics.answers import matching_fields
from mindxtrain_assets.metrics.questions import to_questions
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.fitting import fit
from mindxtrain_assets.model.encoding.shards import read_shards
from mindxtrain_assets.model.encoding.tree import Sequence, build_tree
from mindxtrain_assets.model.engine.adapter import add_adapter
from mindxtrain_assets.model.engine.batch import to_batch
from mindxtrain_assets.model.engine.loading import load_config, load_model, load_trained
from mindxtrain_assets.model.engine.matmul import library_matmul
from mindxtrain_assets.model.engine.native.kernels import int16_matmul
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import Runner, make_runner, mean_loss
from mindxtrain_assets.pipeline.job import Job, job_for
from mindxtrain_assets.pipeline.remote import call
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.record import CacheKey
from mindxtrain_assets.recipe.methods import Lora
from mindxtrain_assets.stages import autotune_plan
from mindxtrain_assets.stages import checkpoint as training
from mindxtrain_assets.stages.checkpoint.fetch import Start
from mindxtrain_assets.stages.checkpoint.kl_penalty import TOKENS, KlPenalty
from mindxtrain_assets.stages.gate.sets import general_text


def _job(stage: Stage, generation: Generation, out: Path, external: Any = None) -> Job[Any]:
    key = CacheKey(asset=stage.name, stage_version=stage.version, settings={}, inputs={}, external_digests={})
    given = {"external": external, "base_folder": generation.model_dir}
    return job_for(stage, key, generation.recipe, generation.path, out, out, print, **given)


def probe(generation: Generation, out: Path) -> dict[str, Any]:
    """The graph's own autotune_plan stage. It leaves the plan in the generation."""
    call(autotune_plan.STAGE.run, job := _job(autotune_plan.STAGE, generation, out))
    job.output.replace(generation.path / job.output.name)
    return {"execution": str(generation.execution)}


def ours(generation: Generation, out: Path, parent: str | None = None) -> dict[str, Any]:
    """The graph's own checkpoint stage."""
    job = _job(training.STAGE, generation, out, Start(parent_checkpoint=Path(parent) if parent else None))
    seconds = call(training.STAGE.run, job).summary["training_seconds"]
    job.output.rename(out / "checkpoint")
    return {"rows": len(generation.trained_rows()), "seconds": seconds}


def shuffled(generation: Generation, out: Path) -> dict[str, Any]:
    """Our engine on steps of rows that are shuffled one by one, as TRL's are. It has TRL's gradients in less time."""

    def plan(sequences: list[Sequence], rows_per_step: int, epochs: int, seed: int) -> list[list[Sequence]]:
        assert epochs == 1 and len({sequence.row_id for sequence in sequences}) == len(sequences)
        order = random.Random(seed).sample(sequences, len(sequences))
        return [order[at : at + rows_per_step] for at in range(0, len(order), rows_per_step)]

    with mock.patch("mindxtrain_assets.stages.checkpoint.supervised.plan_steps", plan):
        return ours(generation, out)


def held(
    generation: Generation, out: Path, parent: str | None, part: list[int], weight: float = 0, text: str = ""
) -> dict[str, Any]:
    """Trains on a part of the rows: `part` is its number and the count of parts, and the oldest dreams come first.

    It has the KL penalty, or plain training in its place: on the base model's `own` text, or on a file's.
    """
    rows = sorted(generation.trained_rows(), key=lambda row: (row["first_seen"], row["agent"], row["row_id"]))
    (number, count), recipe = part, generation.recipe
    ids = {row["row_id"] for row in rows[number * len(rows) // count : (number + 1) * len(rows) // count]}
    sequences = [sequence for sequence in read_shards(generation.path / "shards") if sequence.row_id in ids]
    rate = recipe.train.optimizer.lr * (recipe.incremental.lr_scale if parent else 1)
    generation = replace(generation, changes={"train.kl_to_base": weight, "train.optimizer.lr": rate})
    tokens = (
        [] if text in ("", "own") else ChatEncoder(generation.model_dir).tokenizer(Path(text).read_text())["input_ids"]
    )
    pieces = [Sequence("", tuple(tokens[at : at + TOKENS + 1]), 1) for at in range(0, len(tokens) - TOKENS, TOKENS)]
    rng = random.Random(number)

    def learn(self: KlPenalty, step: int, scale: float) -> None:
        piece = rng.choice(pieces) if pieces else self.texts[step % len(self.texts)]
        self.runner.backward([piece], piece.answer_length / weight / scale)

    with (
        mock.patch("mindxtrain_assets.stages.checkpoint.session.read_shards", lambda _: sequences),
        mock.patch.object(KlPenalty, "backward", learn if text else KlPenalty.backward),
    ):
        return ours(generation, out, parent)


def scaled(generation: Generation, out: Path, checkpoint: str, scale: float) -> dict[str, Any]:
    config = shutil.copytree(checkpoint, out / "checkpoint", dirs_exist_ok=True) / "adapter_config.json"
    write_json(config, (own := read_json(config)) | {"lora_alpha": own["lora_alpha"] * scale})
    return {}


def general(generation: Generation, out: Path, checkpoint: str | None) -> dict[str, Any]:
    """The loss on the gate's general text. Without a checkpoint, the base model's."""
    base, execution = generation.model_dir, generation.execution
    texts = ChatEncoder(base).tokenizer(general_text(generation.recipe.eval.regression))["input_ids"]
    model = load_trained(base, Path(checkpoint), execution) if checkpoint else load_model(base, execution)
    return {"loss": mean_loss(make_runner(model, execution), [Sequence("", tuple(each), 1) for each in texts])}


def next_day(generation: Generation, out: Path, checkpoint: str, corpus: str, prompts: int) -> dict[str, Any]:
    """The loss and the field accuracy on those prompts of another corpus that the generation did not train on."""
    seen, encoder = {row["prompt_id"] for row in generation.trained_rows()}, ChatEncoder(generation.model_dir)
    later = [*read_side(Path(corpus), "train"), *read_side(Path(corpus), "holdout")]
    rows = draw_prompts([row for row in later if row["prompt_id"] not in seen], prompts)
    fitted, execution = fit(rows, encoder, generation.recipe.data.seq_len), generation.execution
    (runner := make_runner(load_trained(generation.model_dir, Path(checkpoint), execution), execution)).freeze()
    lengths = [sequence.answer_length for sequence in fitted.sequences]
    read = runner.score_and_answer(fitted.sequences, encoder.stop_tokens, max(lengths))
    fields = (matching_fields(encoder.decode(read.answers[q.prompt]), q.references) for q in to_questions(fitted))
    return {
        "loss": sum(read.losses[sequence] for sequence in fitted.sequences) / sum(lengths),
        "field_accuracy": fmean(fmean(own.values()) for own in fields),
        "rows": len(rows),
    }


def holdout(generation: Generation, out: Path, checkpoint: str, prompts: int) -> dict[str, Any]:
    rows = draw_prompts(read_side(generation.path / "corpus", "holdout"), prompts)
    sequences = fit(rows, ChatEncoder(generation.model_dir), generation.recipe.data.seq_len).sequences
    execution = generation.execution.model_copy(update={"dtype": "float32", "int16_matmul": False})
    if execution.attention_path == "tree_varlen":
        execution = execution.model_copy(update={"attention_path": "tree_segments"})
    model = load_trained(generation.model_dir, Path(checkpoint), execution)
    return {"loss": mean_loss(make_runner(model, execution), sequences), "rows": len(rows)}


def bound(generation: Generation, out: Path) -> dict[str, Any]:
    """Rows a second if the frozen weights' matmuls, once forward and once backward, were all the work."""
    config, device = load_config(generation.model_dir), generation.execution.device
    rates = {}
    for dtype in ("float32", "bfloat16", *["int16"] * generation.execution.int16_matmul):
        matmul = int16_matmul if dtype == "int16" else library_matmul
        x = torch.randn(1024, config.hidden_size).to(device, torch.bfloat16 if dtype == "bfloat16" else torch.float32)
        weight = torch.randn(2 * config.intermediate_size, config.hidden_size).to(x)
        times: list[float] = []
        while sum(times) < 4:
            start = time.perf_counter()
            matmul(x, weight.T)[0, 0].item()
            times.append(time.perf_counter() - start)
        rates[dtype] = 2 * len(x) * weight.numel() / min(times) / 1e9
    model = load_model(generation.model_dir, generation.execution)
    trunk = sum(p.numel() for p in model.model.layers.parameters() if p.dim() == 2)
    batches = [to_batch(build_tree(step), torch.device("cpu")) for step in generation.steps()]
    tokens, labelled = sum(len(b.tokens_T) for b in batches), sum(len(b.labels.positions_U) for b in batches)
    rows = len(generation.trained_rows())
    work = 4 * (tokens * trunk + labelled * model.get_output_embeddings().weight.numel()) / 1e9 / rows
    return {"gflops": rates, "tree_tokens_per_row": tokens / rows, "rows_per_second": max(rates.values()) / work}


def candidates(generation: Generation, out: Path, changes: list[dict[str, Any]], laps: int) -> dict[str, Any]:
    """The whole model on one typical step, under the probe's choice and under each change to it, in turns."""
    steps = sorted(generation.steps(), key=lambda step: len(build_tree(step).tokens))
    method, chosen = generation.recipe.train.method, generation.execution
    assert isinstance(method, Lora)
    field = list(dict.fromkeys(chosen.model_copy(update=change) for change in [{}, *changes]))
    models: dict[str, Any] = {}
    runners: dict[Execution, Runner] = {}
    times: dict[str, list[float]] = {str(execution): [] for execution in field}
    for lap in range(laps):
        for execution in field:
            if lap and times[str(execution)][0] > 1.5 * times[str(chosen)][0]:
                continue
            if execution.dtype not in models:
                models[execution.dtype] = add_adapter(load_model(generation.model_dir, execution), method, execution)
            torch.set_num_threads(execution.threads)
            if not lap:
                runners[execution] = make_runner(models[execution.dtype].train(), execution)
                runners[execution].backward(steps[0][:1])
            runner = runners[execution]
            start = time.perf_counter()
            runner.backward(steps[len(steps) // 2]).item()
            times[str(execution)].append(time.perf_counter() - start)
    return {"chosen": str(chosen), "times": times}


def main(kind: str, path: str, seed: str, folder: str, options: str) -> None:
    trials: dict[str, Any] = {
        "probe": probe,
        "ours": ours,
        "trl": stock_trl.train,
        "shuffled": shuffled,
        "held": held,
        "scaled": scaled,
        "general": general,
        "next_day": next_day,
        "holdout": holdout,
        "bound": bound,
        "candidates": candidates,
    }
    result = trials[kind](Generation(Path(path), int(seed)), Path(folder), **json.loads(options))
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else peak_memory_bytes()
    write_json(Path(folder, "result.json"), result | {"peak_gb": peak / 1e9})


if __name__ == "__main__":
    main(*sys.argv[1:])
