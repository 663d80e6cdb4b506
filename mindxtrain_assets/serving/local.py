"""`transformers serve`, without the check for updates that its own program sends."""

import typer
from transformers.cli.serve import Serve

if __name__ == "__main__":
    typer.run(Serve)
