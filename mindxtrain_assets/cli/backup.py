"""`mindxtrain backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, Force, print_json, say, show
from mindxtrain_assets.core.home import home, shown
from mindxtrain_assets.core.text import some

app = typer.Typer()


@app.command()
def backup(
    out: Annotated[Path, typer.Argument(metavar="FILE", help="A new .tar or .tar.gz file.")],
    generation: Annotated[str | None, typer.Option("--generation", "-g", help="Only this one, for an auditor.")] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write the home, with its ledger, tombstones and public keys, to one file. A run may be going on."""
    from mindxtrain_assets.release.backup.archive import back_up

    result = back_up(home(), out, generation, force)
    for name in result["being_made"]:
        say(f"note: {name} is being made, and is not in the backup.")
    if as_json:
        return print_json(result)
    show(f"Wrote {out}: {some(result['generations'])}; {result['bytes'] / 1e6:.1f} MB.")
    say(f"It holds the rows, and no private key. It is signed by the key {result['key'][:16]}.")


@app.command()
def restore(
    backup: Annotated[Path, typer.Argument(metavar="FILE", help="What `mindxtrain backup` wrote.")],
    trust: Annotated[
        list[Path] | None, typer.Option(metavar="PUBLIC_KEY", help="Trust this from now on. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Bring back what the home lacks or holds damaged. Nothing newer is lost, and forgotten rows stay forgotten."""
    from mindxtrain_assets.release.backup.restore import restore

    result = restore(home(), backup, trust or (), say)
    if as_json:
        return print_json(result)
    show(f"Restored to {shown(home())}: {some(result['restored']) or 'no generation'}.")
    if result["unchanged"]:
        show(f"There already, and left as they are: {some(result['unchanged'])}.")
