"""Dagster's webserver and our pages, behind our guard. It takes the arguments of `dagster-webserver`."""

import json
import os
import sys
from functools import partial
from pathlib import Path

from dagster_webserver.cli import dagster_webserver
from starlette.types import ASGIApp

from mindxtrain_assets.api.body_limit import BodyLimit
from mindxtrain_assets.api.pages.app import with_pages
from mindxtrain_assets.api.settings import MCP_IN_THE_UI, Settings
from mindxtrain_assets.clients.guard import API_KEY, UI_KEY, require_key
from mindxtrain_assets.clients.guard.mindxtrain_guard import Guard, guard_uvicorn
from mindxtrain_assets.clients.http import secret_from
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import home
from mindxtrain_assets.resources.processes import end_with_parent


def _with_mcp(guarded: ASGIApp, host: str, ui_key: str) -> ASGIApp:
    """It takes the API's key. Without one it takes the UI's, so that it is never the open door to a locked UI."""
    if not (given := os.environ.get(MCP_IN_THE_UI)):
        return guarded
    from mindxtrain_assets.api.mcp.server import McpRoute, build_server, lazy_queue

    roots, allowed = json.loads(given)
    settings = Settings(home(), secret_from(API_KEY) or ui_key, tuple(map(Path, roots)), allowed=tuple(allowed))
    server = build_server(settings, lazy_queue(settings))
    return McpRoute(guarded, server, lambda own: Guard(BodyLimit(own, settings.max_body_bytes), host, settings.key, ()))


if __name__ == "__main__":
    with dagster_webserver.make_context("mindxtrain ui", sys.argv[1:]) as context:
        try:
            key = require_key(context.params["host"], secret_from(UI_KEY), UI_KEY)
        except InputError as error:
            sys.exit(f"error: {error}")
        beside = partial(_with_mcp, host=context.params["host"], ui_key=key)
        guard_uvicorn(partial(with_pages, home=home()), beside, key=key, probes=(), scheme="Basic")
        end_with_parent()
        dagster_webserver.invoke(context)
