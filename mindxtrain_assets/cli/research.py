"""`mindxtrain research`, and `attempt`, which a contract can measure with."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, ClusterFile, Config, Overrides, columns, print_json, say, show
from mindxtrain_assets.core.home import home
from mindxtrain_assets.core.text import figure

app = typer.Typer()


@app.command()
def research(
    contract: Annotated[str, typer.Argument(help="A TOML file, or `tune`.")],
    researcher: Annotated[str, typer.Option(help="The author of the commits.")] = "codephreak",
    max_attempts: Annotated[int, typer.Option("--max-attempts", "-n", min=0, help="In all; raise it to go on.")] = 10,
    log_root: Annotated[str, typer.Option(help="[default: out/research]")] = "",
    anchor: Annotated[bool, typer.Option("--anchor", help="Record the champions on a chain.")] = False,
    recipe: Annotated[str, typer.Option(help="For tune.  [default: quickstart]")] = "",
    data: Annotated[str, typer.Option(metavar="PATH", help="For tune.")] = "",
    overrides: Overrides = None,
    cluster: ClusterFile = None,
    as_json: AsJson = False,
) -> None:
    """Search for a better version of one file: edit, commit, measure, keep or reset."""
    from mindxtrain_assets.extras.research.actions import research

    former = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the attempt is ended too.
    try:
        result = research(
            home(),
            say,
            contract,
            researcher,
            max_attempts,
            log_root,
            anchor,
            recipe,
            data,
            overrides,
            str(cluster or ""),
        )
    finally:
        signal.signal(signal.SIGTERM, former)
    if as_json:
        return print_json(result)
    rows = [
        (str(each["number"]), each["status"], each["commit"][:8], figure(each["metric"])) for each in result["attempts"]
    ]
    best = result["champion"]
    show(columns([("attempt", "status", "commit", result["metric"]), *rows], left=3))
    show(f"The champion is attempt {best['number']}, on the branch {result['branch']} of {result['repository']}.")
    if best["generation"]:
        show(f"Its generation is {best['generation']}.")
    if anchor:
        show(f"{result['anchored']['champions']} champions are on chain {result['anchored']['chain_id']}.")


@app.command()
def attempt(
    config: Config,
    settings: Annotated[Path, typer.Argument(help="Flat TOML of recipe keys.")],
    finish: Annotated[bool, typer.Option("--finish", help="Go on to the manifest.")] = False,
) -> None:
    """Train one attempt of a search, and print its validation loss as a line of JSON."""
    from mindxtrain_assets.cli.generations import folder_of, make, resolve
    from mindxtrain_assets.core.files import to_json_line
    from mindxtrain_assets.extras.research.editors import read_flat
    from mindxtrain_assets.extras.research.validation import validate

    recipe = resolve(config, name=os.environ.get("MINDXTRAIN_ATTEMPT"), flags=read_flat(settings))
    make(recipe, "manifest" if finish else "checkpoint")
    print(to_json_line({"generation": recipe.meta.run_name} | ({} if finish else validate(folder_of(recipe)))), end="")
