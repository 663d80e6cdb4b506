"""Results go to standard output; progress, notes and errors to standard error."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from mindxtrain_assets.core.files import to_json
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
Config = Annotated[str, typer.Argument(metavar="CONFIG", help="A recipe file, or a built-in name.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe key. Repeatable.")
]


def say(message: str) -> None:
    print(printable(redact(message)), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(to_json(value))


def columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def help_without_a_command(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        print(context.get_help())
