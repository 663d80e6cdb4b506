"""Dagster's webserver and our pages, behind our guard. It takes the arguments of `dagster-webserver`."""

import sys

from dagster_webserver.cli import dagster_webserver

from mindxtrain_assets.api.pages.app import with_pages
from mindxtrain_assets.clients.guard import UI_KEY, require_key
from mindxtrain_assets.clients.guard.mindxtrain_guard import guard_uvicorn
from mindxtrain_assets.clients.http import secret_from
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import home
from mindxtrain_assets.resources.processes import end_with_parent

if __name__ == "__main__":
    with dagster_webserver.make_context("mindxtrain ui", sys.argv[1:]) as context:
        try:
            key = require_key(context.params["host"], secret_from(UI_KEY), UI_KEY)
        except InputError as error:
            sys.exit(f"error: {error}")
        guard_uvicorn(lambda dagster: with_pages(dagster, home()), key=key, probes=(), scheme="Basic")
        end_with_parent()
        dagster_webserver.invoke(context)
