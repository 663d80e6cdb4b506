"""The `mindxtrain` program. Commands import what they need when they run, so that `--help` is instant."""

import io
import sys
from typing import Annotated

import typer

from mindxtrain_assets.cli import (
    api,
    audit,
    backup,
    chain,
    checkpoints,
    dataset,
    doctor,
    gateway,
    governance,
    hf,
    hosts,
    keys,
    mei,
    ollama,
    personas,
    promotion,
    publish,
    receipt,
    recipes,
    research,
    run,
    serve,
    training,
    ui,
)
from mindxtrain_assets.cli.opening import opened
from mindxtrain_assets.cli.output import help_without_a_command, say
from mindxtrain_assets.core.collector import collect_rarely
from mindxtrain_assets.core.disk import is_for_want_of_room
from mindxtrain_assets.core.errors import MAKE_ROOM, MindxtrainError, describe_os_error
from mindxtrain_assets.core.home import home
from mindxtrain_assets.core.version import build_version

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for group in (
    run,
    ui,
    promotion,
    serve,
    gateway,
    publish,
    api,
    receipt,
    backup,
    recipes,
    training,
    checkpoints,
    doctor,
):
    app.add_typer(group.app)
app.add_typer(audit.app, name="audit")
app.add_typer(dataset.app, name="dataset")
app.add_typer(hf.app, name="hf")
app.add_typer(keys.app, name="key")
app.add_typer(mei.app, name="mei")
app.add_typer(ollama.app, name="ollama")
app.add_typer(recipes.recipe_app, name="recipe")
app.add_typer(recipes.export_app, name="export")
for extra in (personas, governance, research, chain):
    app.add_typer(extra.app)
app.add_typer(chain.chain_app, name="chain")
app.add_typer(hosts.github, name="github")
app.add_typer(hosts.droplet, name="droplet")


@app.callback(invoke_without_command=True)
def program(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Turn an agent fleet's dreams into its next model, and prove what went into it."""
    if version:
        print(f"mindxtrain {build_version()}")
        raise typer.Exit
    help_without_a_command(context)
    context.with_resource(opened(home(), context.invoked_subcommand))


def main(arguments: list[str] | None = None) -> None:
    collect_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() in ("ascii", "ansi_x3.4-1968"):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(arguments, prog_name="mindxtrain")
    except MindxtrainError as error:
        say(f"error: {error}")
        sys.exit(error.exit_code)
    except OSError as error:
        say(f"error: {describe_os_error(error)}")
        sys.exit(1)
    except Exception as error:
        if not is_for_want_of_room(error, home()):
            raise
        say(f"error: No space left on device. {MAKE_ROOM}")
        sys.exit(1)
