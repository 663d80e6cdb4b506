"""`mindxtrain receipt`."""

from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, print_json, say

app = typer.Typer()


@app.command()
def receipt(
    manifest: Annotated[Path, typer.Argument(help="A manifest.json, or its folder.", readable=False)],
    config: Annotated[Path | None, typer.Option(help="The recipe of a 1.x run that has no snapshot.")] = None,
    as_json: AsJson = False,
) -> None:
    """Verify every file beside a manifest, and name each that is changed, missing or added."""
    from mindxtrain_assets.receipt.verify import verify

    stated, findings = verify(manifest / "manifest.json" if manifest.is_dir() else manifest, config)
    head = {"run_id": stated.run_id, "blake3": stated.blake3.model_dump()}
    if as_json:
        print_json(head | {"schema_version": stated.schema_version} | findings.to_dict())
    else:
        print_json(head)
        print_json(findings.checks)
    problems = findings.problems()
    for line in [*(f"note: {note}" for note in findings.notes), *problems]:
        say(line)
    if problems:
        say(f"{stated.run_id} does NOT verify.")
        raise typer.Exit(2)
    say(f"{stated.run_id} verified: {findings.files_checked} files match. The receipt is unsigned.")
