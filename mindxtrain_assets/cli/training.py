"""`mindxtrain bench` and `mindxtrain train`."""

from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, Config, Force, Overrides, print_json
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.made import check_replaceable, write_outputs

app = typer.Typer()


@app.command()
def bench(
    config: Config = "quickstart",
    out: Annotated[Path, typer.Option("--out", "-o", help="Where the plan goes.")] = Path("autotune_plan.json"),
    gpu: Annotated[int, typer.Option(min=0, help="Which GPU to probe.")] = 0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write a plan that is marked unmeasured.")] = False,
    force: Force = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Probe this machine with the recipe's model and rows, and write the autotune plan."""
    from mindxtrain_assets.cli.generations import folder_of, make, resolve
    from mindxtrain_assets.core.hashing import digest_bytes
    from mindxtrain_assets.core.machine import this_machine
    from mindxtrain_assets.model.engine.architectures import Traits
    from mindxtrain_assets.model.engine.choices import open_choices, unmeasured_plan
    from mindxtrain_assets.model.engine.plan import read_plan
    from mindxtrain_assets.recipe.load import revise

    recipe = resolve(config, overrides, flags={"hardware.gpu_index": gpu or None})
    if not (force or dry_run):
        check_replaceable(out, "bench", "bench --dry-run")
    if dry_run:
        plan = unmeasured_plan(open_choices(recipe, this_machine(), Traits()), this_machine(), "this is a dry run")
    else:
        # A generation of its own, so that probing never disturbs the one that the recipe names.
        name = f"bench-{digest_bytes(recipe.snapshot().encode())[:8]}"
        probing = {"autotune.enabled": True, "autotune.use_plan": None, "incremental.start": "base"}
        recipe = revise(recipe, {"meta.run_name": name, **probing})
        make(recipe, "autotune_plan")
        plan = read_plan(folder_of(recipe).of("autotune_plan"))
    write_outputs("bench --dry-run" if dry_run else "bench", {out: plan.to_json().encode()}, force or not dry_run)
    print(
        plan.to_json()
        if as_json
        else f"Wrote {out}: {plan.execution} ({'measured' if plan.measured else 'unmeasured'})"
    )


@app.command()
def train(
    config: Config,
    plan: Annotated[Path | None, typer.Option(help="Obey this plan and do not probe.")] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Copy the checkpoint to OUT/<run_name>.")] = None,
    cpu_percent: Annotated[int | None, typer.Option(min=1, max=100, help="Share of the cores to use.")] = None,
    cpu_nice: Annotated[int | None, typer.Option(min=-20, max=19, help="Scheduling niceness.")] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Run the graph as far as the checkpoint."""
    from mindxtrain_assets.cli.generations import export_folder, folder_of, make, resolve
    from mindxtrain_assets.core.home import shown

    flags: dict[str, object] = {
        "train.cpu_throttle.percent": cpu_percent,
        "train.cpu_throttle.nice_level": cpu_nice,
    }
    if plan:
        if not plan.is_file():
            raise InputError(f"--plan: {plan} does not exist. Make it with `mindxtrain bench`, or leave --plan out.")
        flags["autotune.use_plan"] = str(plan)
    recipe = resolve(config, overrides, flags=flags)
    make(recipe, "checkpoint")
    run = folder_of(recipe)
    checkpoint = out / run.name / "checkpoint" if out else run.of("checkpoint")
    export_folder(run.of("checkpoint"), checkpoint)
    if as_json:
        return print_json({"checkpoint": shown(checkpoint)} | run.require("checkpoint").summary)
    print(f"Checkpoint: {shown(checkpoint)}")
