"""`mindxtrain init`, `recipe` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import (
    AsJson,
    Config,
    Force,
    Overrides,
    columns,
    help_without_a_command,
    print_json,
    say,
    show,
)
from mindxtrain_assets.core.made import write_outputs

app = typer.Typer()
recipe_app = typer.Typer(help="Check recipes.", callback=help_without_a_command, invoke_without_command=True)
export_app = typer.Typer(
    help="A recipe for another trainer.", callback=help_without_a_command, invoke_without_command=True
)


@app.command()
def init(
    template: Annotated[str, typer.Option("--template", "-t", help="A built-in recipe.")] = "qwen3_8b_sft_lora",
    out: Annotated[Path, typer.Option("--out", "-o", help="The file to write.")] = Path("run.yaml"),
    force: Force = False,
    names: Annotated[bool, typer.Option("--list", help="Print the built-in names.")] = False,
) -> None:
    """Copy a built-in recipe to edit."""
    from mindxtrain_assets.recipe.load import built_in_names, built_in_path

    if names:
        return print("\n".join(built_in_names()))
    write_outputs("init", {out: built_in_path(template).read_bytes()}, force)
    print(f"Wrote {out} from {template}.")


@recipe_app.command()
def check(config: Config, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Validate a recipe without the network, and estimate its GPU memory if the model's config is at hand."""
    from mindxtrain_assets.cli.generations import resolve
    from mindxtrain_assets.pipeline.readiness import check_rewards, memory_needed
    from mindxtrain_assets.recipe.applicability import idle_keys, refuse_unsupported

    recipe = resolve(config, overrides)
    refuse_unsupported(recipe)
    check_rewards(recipe, load=False)
    memory, notes = memory_needed(recipe)
    notes = idle_keys(recipe) + notes
    if as_json:
        return print_json({"valid": True, "generation": recipe.meta.run_name, "memory": memory, "notes": notes})
    show(f"{config} is valid: {recipe.train.method.kind} on {recipe.model.name}.")
    if memory:
        rows = [*memory["terms"].items(), ("in all", memory["gb_per_gpu"])]
        show(columns([["estimated for each device", "GB"], *([name, f"{size:.1f}"] for name, size in rows)]))
    for note in notes:
        say(f"note: {note}")


@recipe_app.command()
def schema(reference: Annotated[bool, typer.Option("--reference", help="As a Markdown page.")] = False) -> None:
    """Print the JSON Schema of a recipe, for editors."""
    from mindxtrain_assets.recipe import reference as generated

    print(generated.reference(), end="") if reference else print_json(generated.json_schema())


@export_app.command()
def axolotl(
    config: Config,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="[default: standard output]")] = None,
    data: Annotated[str | None, typer.Option(metavar="PATH", help="As for run.")] = None,
    force: Force = False,
    overrides: Overrides = None,
) -> None:
    """Write an Axolotl config that trains as the recipe does."""
    import yaml

    from mindxtrain_assets.cli.generations import resolve
    from mindxtrain_assets.extras.axolotl import to_axolotl

    exported, notes = to_axolotl(resolve(config, overrides, data))
    text = yaml.safe_dump(exported, sort_keys=False, allow_unicode=True)
    write_outputs("export axolotl", {out: text.encode()}, force) if out else print(text, end="")
    for note in notes:
        say(f"note: {note}")
