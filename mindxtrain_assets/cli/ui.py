"""`mindxtrain ui` and `mindxtrain watch`."""

import json
import os
from typing import Annotated

import typer

from mindxtrain_assets.cli.api import Allow, Roots, allowed_tools, checked_roots
from mindxtrain_assets.cli.output import Overrides, say
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.extras import SHOWN
from mindxtrain_assets.core.home import home

app = typer.Typer()
RecipeOption = Annotated[str, typer.Option(help="The recipe of a new generation that names none.")]
Webhook = Annotated[str | None, typer.Option(metavar="URL", help="Told of failures, promotions and a full disk.")]


def _settings(path: str | None, recipe: str, overrides: list[str] | None, webhook: str | None) -> dict[str, str]:
    """The daemon's environment, once everything in it is known to be usable."""
    from mindxtrain_assets.clients.webhook import VARIABLE, check_address
    from mindxtrain_assets.data.sources import data_root
    from mindxtrain_assets.provenance.signing.keys import signer
    from mindxtrain_assets.recipe.applicability import refuse_unsupported
    from mindxtrain_assets.registry.watch.target import Target

    if path == "":
        raise InputError("The path to watch is empty. Give mindX's data/memory folder.")
    target = Target(path or "", recipe, tuple(overrides or ()))
    chosen = target.recipe()
    if path:
        if chosen.data.is_remote:
            raise InputError("Only files on this machine can be watched. Use `mindxtrain run` for hf and lighthouse.")
        data_root(chosen.data)
        refuse_unsupported(chosen)
        signer(home())
    if webhook := webhook or os.environ.get(VARIABLE):
        check_address(webhook)
    return target.to_environment() | {VARIABLE: webhook or ""}


@app.command()
def ui(
    host: Annotated[str, typer.Option(help="Beyond loopback it needs MINDXTRAIN_UI_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 7862,
    watch: Annotated[str | None, typer.Option(metavar="PATH", help="Retrain when dreams arrive here.")] = None,
    recipe: RecipeOption = "quickstart",
    overrides: Overrides = None,
    webhook: Webhook = None,
    extras: Annotated[bool, typer.Option("--extras", help="Add the jobs of personas, research and the rest.")] = False,
    mcp: Annotated[bool, typer.Option(help="Also serve MCP, at /mcp.")] = False,
    root: Roots = None,
    allow: Allow = None,
) -> None:
    """Start the Dagster UI and its daemon."""
    from mindxtrain_assets.api.settings import MCP_IN_THE_UI
    from mindxtrain_assets.clients.guard import UI_KEY, require_key
    from mindxtrain_assets.clients.http import secret_from

    require_key(host, secret_from(UI_KEY), UI_KEY)
    settings = _settings(watch, recipe, overrides, webhook) | ({SHOWN: "1"} if extras else {})
    allowed = allowed_tools(allow, mcp)
    settings[MCP_IN_THE_UI] = json.dumps([list(map(str, checked_roots(root))), allowed]) if mcp else ""

    from mindxtrain_assets.resources.webserver import serve_ui

    raise typer.Exit(serve_ui(home(), host, port, settings, say))


@app.command("watch")
def watch_only(
    path: Annotated[str, typer.Argument(help="mindX's data/memory, or a folder of JSONL files.")],
    recipe: RecipeOption = "quickstart",
    overrides: Overrides = None,
    webhook: Webhook = None,
) -> None:
    """Retrain when dreams arrive, and promote what is better, without the UI."""
    settings = _settings(path, recipe, overrides, webhook)

    from mindxtrain_assets.resources.webserver import serve_daemon

    raise typer.Exit(serve_daemon(home(), settings, say))
