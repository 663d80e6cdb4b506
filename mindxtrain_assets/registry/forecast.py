"""What `run --dry-run` expects a generation to take. Each figure says what it rests on, or why there is none."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import MindxtrainError, first_line
from mindxtrain_assets.model.encoding.steps import recent_passes
from mindxtrain_assets.pipeline.readiness import memory_needed
from mindxtrain_assets.pipeline.speeds import Speed, recalled_speed
from mindxtrain_assets.recipe.load import revise
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.registry.estimates import by_a_forerunner, by_training_speed
from mindxtrain_assets.registry.workload import Workload, workload

# Imports, dbt and loading the model; the libraries in memory; small files. `benchmarks.forecast` checks them.
START_SECONDS, LIBRARIES_GB, SMALL_FILES_BYTES = 35, 1.0, 5e6
KL_TOKENS = 128
"""What the penalty adds to a step: a text of 64 tokens, which is first sampled and then trained on."""


@dataclass(frozen=True)
class Figure:
    value: float | None
    unit: str
    rests_on: str

    def __str__(self) -> str:
        amount = "not estimated" if self.value is None else f"about {float(f'{self.value:.2g}'):,g} {self.unit}"
        return f"{amount}: {self.rests_on}"


def _time(home: Path, recipe: Recipe, work: Workload | str, speed: Speed | None) -> Figure:
    train = recipe.train
    if not train.method.imitates:
        return Figure(None, "minutes", f"the probe times supervised steps, and this is {train.method.kind}")
    if isinstance(work, str) or not speed:
        how = "no probe has timed this model and method. Run this once with `--until autotune_plan`"
        return Figure(None, "minutes", work if isinstance(work, str) else how)
    rows = work.rows * train.schedule.epochs
    if work.recent_rows:  # Only whole passes over them are added.
        rows += recent_passes(rows * train.schedule.recent_share, work.recent_rows) * work.recent_rows
    steps = math.ceil(rows / train.batch.rows_per_step)
    tokens = rows * work.tokens_per_row + (steps * KL_TOKENS if recipe.takes_kl_to_base and train.kl_to_base else 0)
    if forerunner := by_a_forerunner(home, recipe):
        later, by = forerunner[1], f"as long as in {forerunner[0]}"
    else:
        later = by_training_speed(recipe, work.tokens_per_row, speed.tokens_per_s, work.held_out)
        by = "scaled from that speed" + (", without lm-eval" if recipe.eval.harness.tasks else "")
    training = tokens / speed.tokens_per_s / recipe.processes
    basis = (
        f"{work.rows:,} rows make {tokens:,.0f} tokens, at the probe's {speed.tokens_per_s:,.0f} a second on "
        f"{speed.measured_on}; evaluation and the gate take {sum(later.values()) / 60:.1f} minutes, {by}"
    )
    return Figure((START_SECONDS + training + sum(later.values())) / 60, "minutes", basis)


def _memory(recipe: Recipe, speed: Speed | None) -> tuple[Figure, dict[str, Any] | None]:
    if not recipe.hardware.gpus:
        longest = {"data.seq_len": max(speed.pack_tokens, recipe.data.seq_len)} if speed else {}
        recipe = revise(recipe, {"train.precision": "float32"} | longest)
    sizes, notes = memory_needed(recipe)
    if not sizes:
        return Figure(None, "GB", notes[0].removeprefix("Memory was not estimated: ").rstrip(".")), None
    basis = f"{', '.join(sizes['terms'])} for {recipe.data.seq_len} tokens at a time, by the model's config"
    if recipe.hardware.gpus:
        return Figure(sizes["gb_per_gpu"], "GB on each GPU", basis), sizes
    return Figure(sizes["gb_per_gpu"] + LIBRARIES_GB, "GB", f"{basis}, and {LIBRARIES_GB:g} GB of libraries"), sizes


def _disk(recipe: Recipe, work: Workload | str, sizes: dict[str, Any] | None) -> Figure:
    if not sizes:
        return Figure(None, "MB", "the model's size is not known")
    parts = {"checkpoint": 4 * sizes["trained_parameters"]}
    if recipe.quantize.active:
        bytes_each = 0.53 if recipe.quantize.scheme == "quark_mxfp4" else 1
        parts["quantized model"] = 2 * sizes["parameters"] - (2 - bytes_each) * sizes["layer_parameters"]
    if not isinstance(work, str):
        parts["rows"] = 2 * work.source_bytes
    basis = ", ".join(f"{name} {size / 1e6:,.0f}" for name, size in parts.items())
    return Figure((sum(parts.values()) + SMALL_FILES_BYTES) / 1e6, "MB", f"{basis}; without the base model's download")


def _cost(time: Figure, price: float | None) -> Figure:
    if price is None or time.value is None:
        return Figure(None, "", "give --price, of one hour of the machine" if price is None else "it needs the time")
    return Figure(price * time.value / 60, "in the price's currency", f"that time, at {price:g} an hour")


def forecast(home: Path, recipe: Recipe, hourly_price: float | None = None) -> dict[str, Figure]:
    work: Workload | str
    try:
        work = workload(home, recipe)
    except MindxtrainError as error:
        work = first_line(error).rstrip(".")
    speed, sizes = recalled_speed(home / "cache", recipe), None
    try:
        memory, sizes = _memory(recipe, speed)
    except MindxtrainError as error:
        memory = Figure(None, "GB", first_line(error).rstrip("."))
    time = _time(home, recipe, work, speed)
    return {"time": time, "memory": memory, "disk": _disk(recipe, work, sizes), "cost": _cost(time, hourly_price)}
