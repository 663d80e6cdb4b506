"""`mindxtrain receipt` and `reproduce`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, Generation, print_json, say, show
from mindxtrain_assets.core.home import home
from mindxtrain_assets.core.text import some

app = typer.Typer()


@app.command()
def receipt(
    manifest: Annotated[Path, typer.Argument(help="A manifest.json, or its folder.", readable=False)],
    config: Annotated[Path | None, typer.Option(help="The recipe of a 1.x run that has no snapshot.")] = None,
    trust: Annotated[list[Path] | None, typer.Option(metavar="PUBLIC_KEY", help="Trust only this. Repeatable.")] = None,
    on_chain: Annotated[bool, typer.Option("--on-chain", help="It must also be anchored.")] = False,
    as_json: AsJson = False,
) -> None:
    """Verify a manifest's signature and files, and name each file that is changed, missing or added."""
    from mindxtrain_assets.provenance.receipt.verify import verify

    path = manifest / "manifest.json" if manifest.is_dir() else manifest
    stated, findings = verify(path, config, trust or ())
    head, problems = {"run_id": stated.run_id, "blake3": stated.blake3.model_dump()}, findings.problems()
    anchored: dict[str, object] = {}
    if on_chain:
        from mindxtrain_assets.extras.chain.receipts import check_anchor

        entry, faults = check_anchor(path, stated)
        problems += faults
        anchored = {"on_chain": entry, "verified": not problems}
        findings.notes += (
            [f"{entry['publisher']} anchored it on chain {entry['chain_id']} at {entry['at']}."] if entry else []
        )
    if as_json:
        print_json(head | {"schema_version": stated.schema_version} | findings.to_dict() | anchored)
    else:
        print_json(head)
        print_json(findings.checks)
    for line in [*(f"note: {note}" for note in findings.notes), *problems]:
        say(line)
    if problems:
        is_only_untrusted = len(problems) == len(findings.untrusted)
        say(f"{stated.run_id} {'is intact, but NOT verified' if is_only_untrusted else 'does NOT verify'}.")
        raise typer.Exit(2)
    if findings.signer:
        signed = f"The receipt is signed by the key {findings.signer[:16]}"
        say(f"{stated.run_id} verified: {findings.files_checked} files match. {signed}.")
    else:
        say(f"{stated.run_id} is intact: {findings.files_checked} files match. The receipt is unsigned, as in 1.x.")


@app.command()
def reproduce(generation: Generation, as_json: AsJson = False) -> None:
    """Train a generation again from its stored inputs, and compare the digests."""
    from mindxtrain_assets.pipeline.run_folder import find_generation

    run = find_generation(home(), generation)

    from mindxtrain_assets.registry.audit.reproduce import reproduce
    from mindxtrain_assets.resources.executor import ExecutorResource
    from mindxtrain_assets.resources.instance import slots_of

    with redirect_stdout(sys.stderr):
        result = reproduce(run, ExecutorResource.from_environment().executor(slots_of(run.home)), say)
    if as_json:
        print_json(result)
    else:
        for asset, each in result["assets"].items():
            files = each["differing_files"]
            show(f"{asset:<15} {f'differs in {some(files)}' if files else 'identical  ' + each['stored']}")
    if not result["identical"]:
        causes = "; ".join(result["environment_changes"]) or "the machine and the libraries are the recorded ones"
        say(f"{generation} was NOT reproduced bit for bit: {causes}.")
        raise typer.Exit(2)
