"""`mindxtrain api` and `mcp`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import say
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import home

app = typer.Typer()


class Decision(StrEnum):
    promote = "promote"
    rollback = "rollback"
    publish = "publish"
    forget = "forget"


Roots = Annotated[
    list[Path] | None,
    typer.Option(envvar="MINDXTRAIN_API_ROOTS", help="A folder that submitted recipes may read. Repeatable."),
]
Allow = Annotated[list[Decision] | None, typer.Option(help="Give MCP this tool too. Repeatable.")]


def checked_roots(given: list[Path] | None) -> tuple[Path, ...]:
    roots = tuple(each.expanduser().resolve() for each in given or ())
    if missing := [each for each in roots if not each.is_dir()]:
        raise InputError(f"--root {missing[0]} is no folder. Check the path.")
    return roots


def allowed_tools(given: list[Decision] | None, has_mcp: bool = True) -> tuple[str, ...]:
    if given and not has_mcp:
        raise InputError("--allow is for MCP. Add --mcp.", 2)
    return tuple(sorted({each.value for each in given or ()}))


@app.command()
def api(
    host: Annotated[str, typer.Option(help="Beyond loopback it needs MINDXTRAIN_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8080,
    root: Roots = None,
    max_body_bytes: Annotated[int, typer.Option(min=1)] = 1 << 20,
    max_queue: Annotated[int, typer.Option(min=0, help="Jobs that may wait or run at once.")] = 8,
    mcp: Annotated[bool | None, typer.Option(help="Serve /mcp.  [default: unless jobs are paid for]")] = None,
    allow: Allow = None,
) -> None:
    """Serve the operator's HTTP API: training jobs, chat, receipts, MEI and MCP."""
    from mindxtrain_assets.api.settings import Settings
    from mindxtrain_assets.clients.guard import API_KEY, require_key
    from mindxtrain_assets.clients.http import secret_from

    key, roots = require_key(host, secret_from(API_KEY), API_KEY), checked_roots(root)
    from mindxtrain_assets.api.app import serve_api
    from mindxtrain_assets.api.payment import PaymentGate
    from mindxtrain_assets.resources.webserver import check_port

    check_port(host, port)
    # Paying callers are strangers to each other, and MCP searches every row.
    has_mcp = not PaymentGate.from_environment(home()) if mcp is None else mcp
    settings = Settings(home(), key, roots, max_body_bytes, max_queue, host, has_mcp, allowed_tools(allow, has_mcp))
    serve_api(settings, port, say)


@app.command("mcp")
def mcp_over_stdio(root: Roots = None, allow: Allow = None) -> None:
    """Give an agent MCP tools, over standard input and output."""
    from mindxtrain_assets.api.settings import Settings

    settings = Settings(home(), roots=checked_roots(root), allowed=allowed_tools(allow))

    from mindxtrain_assets.api.mcp.server import serve_stdio

    serve_stdio(settings)
