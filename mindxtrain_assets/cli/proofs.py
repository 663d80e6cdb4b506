"""`mindxtrain audit prove`, `certificate` and `verify-proof`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, Force, Generation, print_json, say, show
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import home, shown
from mindxtrain_assets.core.made import write_outputs

if TYPE_CHECKING:
    from mindxtrain_assets.provenance.proofs import Certificate, Proof

app = typer.Typer()
COMMANDS = ("prove", "certificate", "verify-proof")
"""They sign or believe, so a key that the home merely carries does not count for them."""
Out = Annotated[Path, typer.Option("--out", "-o", metavar="FILE")]


def _in_words(proof: "Proof") -> str:
    return f"The row {proof.row_id} is {'in' if proof.included else 'NOT in'} the weights of {proof.generation}."


@app.command()
def prove(
    generation: Generation,
    row_id: Annotated[str, typer.Argument(metavar="ROW_ID", help="A row's id, or its first 8 or more digits.")],
    out: Out,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Sign a statement that a row is or is not in a generation's weights, ancestors included."""
    from mindxtrain_assets.pipeline.run_folder import find_generation
    from mindxtrain_assets.registry.audit.proving import prove
    from mindxtrain_assets.registry.audit.search import full_id

    run = find_generation(home(), generation)
    try:
        row_id = full_id(home(), row_id)
    except InputError:
        if not re.fullmatch("[0-9a-f]{32}", row_id := row_id.strip().lower()):
            raise
        say("note: no generation has read a row with this id. Check that it is the right one.")
    proof, envelope = prove(run, row_id)
    write_outputs("audit prove", {out: envelope.encode()}, force)
    print_json(proof.model_dump() | {"proof": shown(out)}) if as_json else show(f"{_in_words(proof)}\n{shown(out)}")


def write_certificate(asked: list[str], out: Path, force: bool = False) -> "Certificate":
    from mindxtrain_assets.registry.audit.proving import certify

    made, envelope = certify(home(), asked)
    write_outputs("audit certificate", {out: envelope.encode()}, force)
    for each in made.left_to_do:
        say(f"note: the certificate says that {each}.")
    return made


@app.command()
def certificate(
    asked: Annotated[list[str], typer.Argument(metavar="REQUEST...", help="What `forget` printed, or row ids.")],
    out: Out,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Sign how an erasure stands now, with a proof for each of its rows and each model that still has weights."""
    made = write_certificate(asked, out, force)
    facts = made.model_dump(mode="json", exclude={"proofs"}) | {
        "left_to_do": made.left_to_do,
        "certificate": shown(out),
    }
    print_json(facts) if as_json else show(shown(out))


@app.command("verify-proof")
def verify_proof(
    file: Annotated[Path, typer.Argument(help="A proof or an erasure certificate.")],
    trust: Annotated[list[Path] | None, typer.Option(metavar="PUBLIC_KEY", help="Trust only this. Repeatable.")] = None,
    runs: Annotated[
        list[Path] | None, typer.Option("--run", metavar="FOLDER", help="Also check it against this run folder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a proof or a certificate with the public key alone, and against the run where you have that."""
    from mindxtrain_assets.provenance.proofs import manifest_subject, open_proofs
    from mindxtrain_assets.provenance.signing.keys import keys_of_this_user, read_public_key

    folders = [run.parent if run.name == "manifest.json" else run for run in runs or ()]
    if missing := [path for path in (file, *(run / "manifest.json" for run in folders)) if not path.is_file()]:
        raise InputError(f"{missing[0]}: no such file. Check the path.")
    checked = open_proofs(file, [read_public_key(each) for each in trust or ()] or keys_of_this_user())
    subjects = [subject for _, subject in checked.proofs]
    at_hand = [
        path.parent for path in sorted(home().glob("runs/*/manifest.json")) if manifest_subject(path.parent) in subjects
    ]
    for folder in () if checked.problems else folders or at_hand:
        checked.hold_against(folder, trust or ())
    if as_json:
        print_json(checked.to_dict())
    elif not checked.problems:
        if made := checked.certificate:
            done = "forgotten and purged" if made.purged else "forgotten, and not purged,"
            show(f"{made.request}: {len(made.row_ids)} rows were {done} on {made.requested_at}.")
            show("\n".join(f"On {made.issued_at}, {each}." for each in made.left_to_do or ["nothing was left to do"]))
        show("\n".join(_in_words(proof) for proof, _ in checked.proofs))
        basis = f"The files of {', '.join(checked.runs)} agree." if checked.runs else "It rests on that signer's word."
        say(f"It is signed by the key {str(checked.signer)[:16]}. {basis}")
    if checked.problems:
        say(f"It does NOT hold: {'; '.join(checked.problems).rstrip('.')}.")
        raise typer.Exit(2)
