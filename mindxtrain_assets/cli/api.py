"""`mindxtrain api`."""

from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import say
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import home

app = typer.Typer()


@app.command()
def api(
    host: Annotated[str, typer.Option(help="Beyond loopback it needs MINDXTRAIN_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8080,
    root: Annotated[
        list[Path] | None,
        typer.Option(envvar="MINDXTRAIN_API_ROOTS", help="A folder that submitted recipes may read. Repeatable."),
    ] = None,
    max_body_bytes: Annotated[int, typer.Option(min=1)] = 1 << 20,
    max_queue: Annotated[int, typer.Option(min=0, help="Jobs that may wait or run at once.")] = 8,
) -> None:
    """Serve the operator's HTTP API: training jobs, chat, receipts and MEI."""
    from mindxtrain_assets.api.settings import Settings
    from mindxtrain_assets.clients.guard import API_KEY, require_key
    from mindxtrain_assets.clients.http import secret_from

    key = require_key(host, secret_from(API_KEY), API_KEY)
    roots = tuple(each.expanduser().resolve() for each in root or ())
    if missing := [each for each in roots if not each.is_dir()]:
        raise InputError(f"--root {missing[0]} is no folder. Check the path.")
    from mindxtrain_assets.api.app import serve_api
    from mindxtrain_assets.resources.webserver import check_port

    check_port(host, port)
    serve_api(Settings(home(), key, roots, max_body_bytes, max_queue, host), port, say)
