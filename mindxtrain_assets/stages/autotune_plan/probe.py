"""Runs the probe on a typical step, or recalls what it found for this machine, model and shape of rows."""

import math
import time
from dataclasses import asdict
from statistics import median
from typing import Any

import torch

from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.machine import Machine, library_versions
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.model.encoding.shards import read_shards
from mindxtrain_assets.model.encoding.steps import plan_steps
from mindxtrain_assets.model.encoding.tree import Sequence, build_tree
from mindxtrain_assets.model.engine.choices import Choices, to_plan
from mindxtrain_assets.model.engine.plan import Plan
from mindxtrain_assets.pipeline.job import Job
from mindxtrain_assets.pipeline.speeds import Speed, remember_speed
from mindxtrain_assets.provenance.artifacts import PACKED_SHARDS
from mindxtrain_assets.stages.autotune_plan.probe_model import ProbeModel
from mindxtrain_assets.stages.autotune_plan.search import Search

SAMPLED_STEPS = 64


def _shape(steps: list[list[Sequence]]) -> list[int]:
    """Row length and sharing, to the nearest power of two. A day's new dreams seldom change either."""
    tokens = [len(sequence.tokens) for step in steps for sequence in step]
    sharing = sum(tokens) / sum(len(build_tree(step).tokens) for step in steps)
    return [round(math.log2(sum(tokens) / len(tokens))), round(math.log2(sharing))]


def _measure(job: Job, config: Any, choices: Choices, machine: Machine, step: list[Sequence]) -> tuple[Plan, bool]:
    """The plan, and whether every choice in it was measured."""
    recipe, device = job.recipe, choices.start.device
    deadline = time.monotonic() + recipe.autotune.budget_seconds
    short = ProbeModel(config, recipe.train.method.trained_adapter, step, recipe.model.trust_remote_code)
    search = Search(short, deadline)
    memory = machine.memory_gb * 1e9 if device == "cpu" else torch.cuda.get_device_properties(device).total_memory
    best = search.run(choices, (recipe.autotune.max_activation_gb or memory / 4e9) * 1e9)
    seconds = median(short.seconds(best) for _ in range(3)) * short.full_depth / short.depth
    chip, tokens = machine.cpu if device == "cpu" else machine.gpus[0], len(build_tree(step).tokens)
    speed = Speed(tokens_per_s=tokens / seconds, measured_on=chip, pack_tokens=best.pack_tokens)
    remember_speed(job.cache, job.whole_recipe, speed)  # Only for estimates, so no key of it is a cause of the plan.
    notes = [*choices.notes]
    if search.undecided:
        notes.append(f"Not measured within autotune.budget_seconds: {', '.join(search.undecided)}.")
    return to_plan(best, machine, notes, tuple(search.timings)), not search.undecided


def probe(job: Job, config: Any, choices: Choices, machine: Machine) -> Plan:
    sequences = read_shards(job.input(PACKED_SHARDS))
    steps = plan_steps(sequences, job.recipe.train.batch.rows_per_step, epochs=1, seed=0)[:SAMPLED_STEPS]
    cause = job.key.model_dump(mode="json", exclude={"inputs": {"packed_shards"}})
    key = digest_json([cause, _shape(steps), repr(asdict(choices))])
    if earlier := (memo := Memo(job.cache, "probes", library_versions())).get([key]):
        job.log("reusing an earlier probe of this machine and model")
        return Plan.model_validate_json(earlier[key])
    typical = sorted(steps, key=lambda step: len(build_tree(step).tokens))[len(steps) // 2]
    plan, is_complete = _measure(job, config, choices, machine, typical)
    if is_complete:
        memo.put({key: plan.to_json().encode()})
    return plan
