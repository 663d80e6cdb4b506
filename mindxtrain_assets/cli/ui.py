"""`mindxtrain ui`."""

from typing import Annotated

import typer

from mindxtrain_assets.cli.output import say
from mindxtrain_assets.core.errors import MindxtrainError

app = typer.Typer()


@app.command()
def ui(
    host: Annotated[str, typer.Option(help="The UI has no login; keep it on loopback.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 7862,
    recipe: Annotated[str, typer.Option(help="The recipe of a new generation that names none.")] = "quickstart",
    share: Annotated[bool, typer.Option(hidden=True)] = False,
    mcp: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Start the Dagster UI and its daemon."""
    from mindxtrain_assets.core.home import home
    from mindxtrain_assets.recipe.load import load_recipe

    if share:
        raise MindxtrainError("--share: the UI has no login and opens no public link. Use an SSH tunnel.", 2)
    if mcp:
        say("note: --mcp has no effect; the UI has no MCP server.")
    load_recipe(recipe)
    if host not in ("127.0.0.1", "localhost", "::1"):
        say(f"note: the UI has no login. Anyone who reaches {host}:{port} can start runs and read dreams.")

    from mindxtrain_assets.resources.webserver import serve_ui

    raise typer.Exit(serve_ui(home(), host, port, recipe))
