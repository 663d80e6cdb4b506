"""`mindxtrain key`."""

from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import say
from mindxtrain_assets.core.home import home

app = typer.Typer()


@app.callback(invoke_without_command=True)
def key(context: typer.Context) -> None:
    """Print the public key that verifies your receipts. The key pair is made on first use."""
    if context.invoked_subcommand is None:
        from mindxtrain_assets.provenance.signing.keys import key_path, own_signer, public_pem

        print(public_pem(public := own_signer(home()).public_key), end="")
        say(f"Its id is {public.keyid[:16]}. The private key is {key_path()}. Back it up.")


@app.command()
def rotate() -> None:
    """Sign with a new key from now on, and print its public key. What the old one signed still verifies."""
    from mindxtrain_assets.provenance.signing import keys

    print(keys.public_pem(public := keys.rotate(home())), end="")
    say(f"Its id is {public.keyid[:16]}. Give it to your auditors, and back up {keys.key_path()}.")


@app.command()
def trust(public_key: Annotated[Path, typer.Argument(help="What its owner's `mindxtrain key` printed.")]) -> None:
    """Trust what a key signs, in every home."""
    from mindxtrain_assets.provenance.signing import keys

    kept = keys.trust(keys.read_public_key(public_key))
    say(f"The key {kept.stem} is trusted. To undo that, delete {kept}.")
