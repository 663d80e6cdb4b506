"""`transformers serve`, behind our guard, and without the check for updates that its own program sends."""

import typer
from transformers.cli.serve import Serve

from mindxtrain_assets.clients.guard.mindxtrain_guard import guard_uvicorn

guard_uvicorn()  # Also in the processes of --api-server-count, which import this module.

if __name__ == "__main__":
    typer.run(Serve)
