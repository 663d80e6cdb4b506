"""Results go to standard output; progress, notes and errors to standard error."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from mindxtrain_assets.core.files import to_json
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
Config = Annotated[str, typer.Argument(metavar="CONFIG", help="A recipe file, or a built-in name.")]
AnyConfig = Annotated[str | None, typer.Argument(metavar="[CONFIG]", help="A recipe. Without one, the run's own.")]
AnyGeneration = Annotated[str | None, typer.Option("--generation", "-g", help="[default: CONFIG's, or the champion]")]
ClusterFile = Annotated[
    Path | None,
    typer.Option("--cluster", metavar="FILE", help="Run the GPU stages in pods.  [env: MINDXTRAIN_CLUSTER]"),
]
Force = Annotated[bool, typer.Option("--force", help="Replace what is there, even if it is your own work.")]
Generation = Annotated[str, typer.Argument(metavar="GENERATION", help="A name from `mindxtrain status`.")]
Reason = Annotated[str, typer.Option(help="Why, for the ledger.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe key. Repeatable.")
]


def say(message: str) -> None:
    print(printable(redact(message)), file=sys.stderr, flush=True)


def show(text: str) -> None:
    print(printable(text))


def print_json(value: Any) -> None:
    print(to_json(value))


def columns(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are aligned left."""
    from tabulate import tabulate

    sides = ["left" if number < left else "right" for number in range(len(rows[0]) if rows else 0)]
    return str(tabulate(rows, tablefmt="plain", disable_numparse=True, colalign=sides))


def help_without_a_command(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        print(context.get_help())
