"""`mindxtrain run`."""

from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, Overrides, print_json, say

app = typer.Typer()


@app.command()
def run(
    recipe: Annotated[str, typer.Argument(help="A recipe file, or a built-in name.")] = "quickstart",
    data: Annotated[str | None, typer.Option(metavar="PATH", help="mindX's data/memory, files or cid://CID.")] = None,
    name: Annotated[str | None, typer.Option(metavar="GENERATION", help="[default: meta.run_name]")] = None,
    until: Annotated[str, typer.Option(metavar="ASSET", help="Stop after this asset.")] = "release",
    overrides: Overrides = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the resolved recipe; touch nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a generation: from dreams to a model with its receipt."""
    from mindxtrain_assets.cli import summary
    from mindxtrain_assets.cli.generations import folder_of, make, resolve
    from mindxtrain_assets.recipe.applicability import idle_keys

    resolved = resolve(recipe, overrides, data, name)
    if not dry_run:
        reused = make(resolved, until)
        facts = summary.collect(folder_of(resolved), reused)
        return print_json(facts) if as_json else print(summary.render(facts))
    notes = idle_keys(resolved) + summary.obstacles(resolved)
    if as_json:
        plan = {"generation": resolved.meta.run_name, "recipe": resolved.model_dump(mode="json")}
        return print_json(plan | {"executor": "local", "pods": [], "notes": notes})
    print(resolved.snapshot(), end="")
    for note in notes:
        say(f"note: {note}")
