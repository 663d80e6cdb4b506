"""`mindxtrain init`, `recipe` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.checkpoints import Checkpoint
from mindxtrain_assets.cli.output import (
    AnyConfig,
    AnyGeneration,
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
from mindxtrain_assets.release.gguf import GgufType

app = typer.Typer()
recipe_app = typer.Typer(help="Check recipes.", callback=help_without_a_command, invoke_without_command=True)
export_app = typer.Typer(
    help="A recipe for another trainer, or a model for another server.",
    callback=help_without_a_command,
    invoke_without_command=True,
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


@export_app.command()
def gguf(
    config: AnyConfig = None,
    generation: AnyGeneration = None,
    checkpoint: Checkpoint = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="[default: in RUN/serve/gguf]")] = None,
    kind: Annotated[GgufType, typer.Option("--type", help="How the matrices are stored.")] = "f16",
    verify: Annotated[Path | None, typer.Option(metavar="FILE", help="Check an exported file instead.")] = None,
    force: Force = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Write a generation, by default the champion, as a signed GGUF file for llama.cpp and ollama."""
    from mindxtrain_assets.cli.opening import opened
    from mindxtrain_assets.core.errors import InputError
    from mindxtrain_assets.core.home import home
    from mindxtrain_assets.release.candidate import at, locate
    from mindxtrain_assets.release.gguf.export import export
    from mindxtrain_assets.release.gguf.signed import verified

    if verify and (config or generation or checkpoint or out):
        raise InputError("--verify checks a file against the note beside it. Name no model and no --out with it.", 2)
    with opened(home(), "export gguf"):
        if verify:
            facts = verified(home(), verify)
        else:
            folder, recipe = locate(home(), config, generation, overrides)
            candidate = at(home(), checkpoint or folder / "checkpoint", recipe)
            if candidate.is_quantized:
                raise InputError(f"--checkpoint: Quark's weights are not converted. Pass {candidate.checkpoint}.", 2)
            facts = export(candidate, kind, out, force, say)
    if as_json:
        return print_json(facts)
    show(f"{facts['file']} is {facts['generation']} in {facts['type']}, signed by {facts['signer'][:16]}.")
    show(f"In llama.cpp, its answer is {facts['parity']}." if facts["parity"] else "It has not been run in llama.cpp.")
