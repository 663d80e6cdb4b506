"""The `autotune_plan` stage: measured before step 1, and frozen from then on."""

from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.machine import Machine, this_machine
from mindxtrain_assets.model.engine.architectures import traits_of
from mindxtrain_assets.model.engine.choices import Choices, open_choices, unmeasured_plan
from mindxtrain_assets.model.engine.loading import load_config
from mindxtrain_assets.model.engine.plan import Plan, read_plan
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.stages.autotune_plan.probe import probe
from mindxtrain_assets.stages.autotune_plan.usable import usable


def _given_plan(path: str, choices: Choices, machine: Machine) -> Plan:
    plan = read_plan(Path(path))
    if plan.execution is None:
        return unmeasured_plan(choices, machine, f"{path} is a 1.x plan, which sets no dtype, pack size or threads")
    given, start = plan.execution, choices.start
    for fits, what in (
        (given.device == start.device, f"runs on {given.device}, and this run is on {start.device}"),
        (given.dtype in choices.dtypes, f"uses {given.dtype}, which the recipe rules out"),
        ("bfloat16" in choices.dtypes or not given.int16_matmul, "uses int16 matmuls, and the recipe asks for float32"),
        (
            given.attention_path in (*choices.attention_paths, "isolated"),
            f"uses {given.attention_path}, which is not exact for this model and recipe",
        ),
    ):
        if not fits:
            raise InputError(f"{path} {what}. Make a plan for this recipe with `mindxtrain bench RECIPE`.")
    own = {"threads": min(given.threads, start.threads), "processes": start.processes, "sharding": start.sharding}
    obeyed = given.model_copy(update=own)
    return plan.model_copy(update={"execution": obeyed, "notes": ("Given, not probed by this run.", *plan.notes)})


def run(job: Job) -> Outcome:
    recipe, machine = job.recipe, this_machine()
    config = load_config(job.model_dir, recipe.model.trust_remote_code)
    traits = traits_of(config)
    choices = open_choices(recipe, machine, traits)
    if int(choices.start.device.partition(":")[2] or -1) >= len(machine.gpus):
        raise InputError(f"hardware.gpu_index: this machine has GPUs 0 to {len(machine.gpus) - 1}.")
    if recipe.autotune.use_plan:
        plan = _given_plan(recipe.autotune.use_plan, usable(choices, traits), machine)
    elif recipe.autotune.enabled:
        plan = probe(job, config, usable(choices, traits), machine)
    else:
        plan = unmeasured_plan(choices, machine, "autotune.enabled is off")
    write_atomic(job.output, plan.to_json())
    assert plan.execution
    job.log(str(plan.execution))
    return Outcome({"measured": plan.measured} | plan.execution.model_dump(), list(plan.notes))
