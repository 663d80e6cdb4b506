"""`mindxtrain run`."""

import math
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, ClusterFile, Overrides, print_json, say
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import home

app = typer.Typer()


@app.command()
def run(
    recipe: Annotated[str, typer.Argument(help="A recipe file, or a built-in name.")] = "quickstart",
    data: Annotated[str | None, typer.Option(metavar="PATH", help="mindX's data/memory, files or cid://CID.")] = None,
    name: Annotated[str | None, typer.Option(metavar="GENERATION", help="[default: meta.run_name]")] = None,
    until: Annotated[str, typer.Option(metavar="ASSET", help="Stop after this asset.")] = "release",
    overrides: Overrides = None,
    cluster: ClusterFile = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the recipe, estimates and pods.")] = False,
    price: Annotated[float | None, typer.Option(min=0, max=1e6, help="Of an hour, for --dry-run's cost.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a generation: from dreams to a model with its receipt."""
    import yaml

    from mindxtrain_assets.cli import summary
    from mindxtrain_assets.cli.generations import folder_of, make, resolve

    resolved = resolve(recipe, overrides, data, name)
    if price is not None and not (dry_run and math.isfinite(price)):
        raise InputError("--price is a number, for the estimates of --dry-run.", 2)
    if not dry_run:
        reused = make(resolved, until, cluster=cluster)
        facts = summary.collect(folder_of(resolved), reused)
        return print_json(facts) if as_json else print(summary.render(facts))
    from mindxtrain_assets.registry.forecast import forecast

    plan, figures = summary.dry_run(resolved, cluster), forecast(home(), resolved, price)
    if as_json:
        return print_json(plan | {"estimates": {name: vars(figure) for name, figure in figures.items()}})
    print(
        resolved.snapshot(), *(f"---\n{yaml.safe_dump(pod, sort_keys=False)}" for pod in plan["pods"]), sep="", end=""
    )
    for note in plan["notes"]:
        say(f"note: {note}")
    for name, figure in figures.items():
        say(f"{name.capitalize()}, {figure}.")
