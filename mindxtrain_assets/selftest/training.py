"""The probe and the checkpoint stage, as a run calls them."""

from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any

from mindxtrain_assets.core.extras import has
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.model.engine.plan import read_plan
from mindxtrain_assets.pipeline.job import Job
from mindxtrain_assets.pipeline.remote import call
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.selftest import tiny
from mindxtrain_assets.selftest.report import CannotRun, expect
from mindxtrain_assets.selftest.workbench import Workbench
from mindxtrain_assets.stages import autotune_plan, checkpoint
from mindxtrain_assets.stages.checkpoint.fetch import Start
from mindxtrain_assets.stages.checkpoint.torchrun import train_together

KINDS = ("full", "cpt", "lora", "qlora", "dpo", "orpo", "kto", "grpo", "gspo")
INTERRUPTED_AT = 5


class _Interruption(Exception):
    pass


def _job(bench: Workbench, recipe: Recipe, **execution: Any) -> Job[Start]:
    return bench.job(checkpoint.STAGE, recipe, Start(), **execution)


def _train(job: Job[Start]) -> dict[str, Any]:
    return call(checkpoint.STAGE.run, job).summary


def _loss_gap(bench: Workbench, one: dict[str, Any], other: dict[str, Any]) -> tuple[bool, str]:
    """GPU kernels add in no fixed order, and bfloat16 lets that grow."""
    pairs = [(a["loss"], b["loss"]) for a, b in zip(one["curve"], other["curve"], strict=True)]
    gap, limit = max(abs(a - b) for a, b in pairs) / pairs[0][0], 1e-3 if bench.on_cpu else 0.05
    return gap <= limit, f"losses differ by {gap:.2g} of the first, of {limit:g} allowed"


def probe(bench: Workbench, kind: str) -> str:
    call(autotune_plan.STAGE.run, job := bench.job(autotune_plan.STAGE, bench.recipe({"kind": kind})))
    plan = read_plan(job.output)
    return expect(plan.measured, " ".join([f"it chose {plan.execution}.", *plan.notes]))


def method(bench: Workbench, kind: str, model_type: str = "qwen3") -> str:
    keys: dict[str, Any] = {"kind": kind}
    if kind == "qlora" and not has("bnb"):
        raise CannotRun("bitsandbytes is missing. Install the bnb extra")
    if kind in ("grpo", "gspo"):
        write_to = bench.new_folder() / "reward.py"
        write_to.write_text(tiny.REWARD)
        keys |= {"rewards": [f"{write_to}:letters"], "max_new_tokens": 4}
    if model_type != "qwen3":
        keys["target_modules"] = ["q_proj", "v_proj", "o_proj"]
    schedule = {"schedule": {"type": "constant", "epochs": 1}} if "rewards" in keys else {}
    curve = _train(_job(bench, bench.recipe(keys, model_type, **schedule)))["curve"]
    figure = next(name for name in ("reward", "margin", "loss") if name in curve[0])
    values = [point[figure] for point in curve if figure in point]
    first, last = fmean(values[:3]), fmean(values[-3:])
    has_learned = last < 0.97 * first if figure == "loss" else last > first + 0.05
    return expect(has_learned, f"{figure} {first:.3f} → {last:.3f} in {len(curve)} steps")


def resuming(bench: Workbench) -> str:
    def interrupt(figures: dict[str, float]) -> None:
        if figures["step"] == INTERRUPTED_AT:
            raise _Interruption

    recipe = bench.recipe({"kind": "full"}, save_seconds=0)
    with suppress(_Interruption):
        _train(replace(job := _job(bench, recipe), report=interrupt))
    resumed, unbroken = _train(job), _train(_job(bench, bench.recipe({"kind": "full"})))
    agrees, detail = _loss_gap(bench, unbroken, resumed)
    return expect(
        agrees and resumed["resumed_after_step"], f"resumed after step {resumed['resumed_after_step']}; {detail}"
    )


def sharding(bench: Workbench, kind: str, model_type: str) -> str:
    """Over all the GPUs, or two CPU processes. One GPU still takes the code that shards."""
    ranks = 2 if bench.on_cpu else max(count for count in (1, 2, 4, 8) if count <= len(this_machine().gpus))
    recipe = bench.recipe({"kind": kind}, model_type, batch={"per_device": 8 // ranks, "grad_accum": 1})
    together = train_together(_job(bench, recipe, processes=ranks, sharding="by_layer"), ranks).summary
    agrees, detail = _loss_gap(bench, _train(_job(bench, bench.recipe({"kind": kind}, model_type))), together)
    return expect(agrees, f"{ranks} sharded against 1 alone; {detail}")
