"""The `autotune_plan` stage: measured before step 1, and frozen from then on."""

import time
from pathlib import Path
from typing import Any

import torch

from mindxtrain_assets.autotune.choices import Choices, open_choices, unmeasured_plan
from mindxtrain_assets.autotune.search import Search
from mindxtrain_assets.autotune.specimen import Specimen
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.machine import Machine, this_machine
from mindxtrain_assets.engine.architectures import traits_of
from mindxtrain_assets.engine.loading import load_config
from mindxtrain_assets.engine.plan import Plan, read_plan
from mindxtrain_assets.lineage.job import Job, Outcome
from mindxtrain_assets.packing.shards import read_shards
from mindxtrain_assets.packing.steps import plan_steps
from mindxtrain_assets.recipe.train import Lora


def _given_plan(path: str, choices: Choices, machine: Machine) -> Plan:
    plan = read_plan(Path(path))
    if plan.execution is None:
        return unmeasured_plan(choices, machine, f"{path} is a 1.x plan, which sets no dtype, pack size or threads")
    given, start = plan.execution, choices.start
    for fits, what in (
        (given.device == start.device, f"runs on {given.device}, and this run is on {start.device}"),
        (given.dtype in choices.dtypes, f"uses {given.dtype}, which the recipe rules out"),
        (
            given.attention_path in (*choices.attention_paths, "isolated"),
            f"uses {given.attention_path}, which is not exact for this model and recipe",
        ),
    ):
        if not fits:
            raise InputError(f"{path} {what}. Make a plan for this recipe with `mindxtrain bench RECIPE`.")
    obeyed = given.model_copy(update={"threads": min(given.threads, start.threads)})
    return plan.model_copy(update={"execution": obeyed, "notes": ("Given, not probed by this run.", *plan.notes)})


def _probe(job: Job, config: Any, choices: Choices, machine: Machine) -> Plan:
    recipe = job.recipe
    assert isinstance(recipe.train.method, Lora)
    deadline = time.monotonic() + recipe.autotune.budget_seconds
    step = plan_steps(read_shards(job.input("packed_shards")), recipe.train.batch.rows_per_step, 1, seed=0)[0]
    specimen = Specimen(config, recipe.train.method, step, recipe.model.trust_remote_code)
    device = choices.start.device
    memory = machine.memory_gb * 1e9 if device == "cpu" else torch.cuda.get_device_properties(device).total_memory
    search = Search(specimen, deadline)
    best = search.run(choices, (recipe.autotune.max_activation_gb or memory / 4e9) * 1e9)
    notes = [*choices.notes]
    if search.undecided:
        notes.append(f"Not measured within autotune.budget_seconds: {', '.join(search.undecided)}.")
    return Plan(
        gpu_arch=machine.gpu_arch,
        rocm_version=machine.rocm_version,
        probe_timings=search.timings(),
        notes=tuple(notes),
        measured=bool(search.times),
        execution=best,
    )


def run(job: Job) -> Outcome:
    recipe, machine = job.recipe, this_machine()
    config = load_config(job.model_dir, recipe.model.trust_remote_code)
    choices = open_choices(recipe, machine, traits_of(config))
    if choices.start.device != "cpu" and recipe.hardware.gpu_index >= len(machine.gpus):
        raise InputError(f"hardware.gpu_index: this machine has GPUs 0 to {len(machine.gpus) - 1}.")
    if recipe.autotune.use_plan:
        plan = _given_plan(recipe.autotune.use_plan, choices, machine)
    elif recipe.autotune.enabled:
        plan = _probe(job, config, choices, machine)
    else:
        plan = unmeasured_plan(choices, machine, "autotune.enabled is off")
    write_atomic(job.output, plan.to_json())
    assert plan.execution
    job.log(str(plan.execution))
    return Outcome({"measured": plan.measured} | plan.execution.model_dump(), list(plan.notes))
