"""`mindxtrain publish`."""

from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AnyConfig, AnyGeneration, AsJson, Overrides, print_json, say, show
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import home
from mindxtrain_assets.release.gguf import GgufType

app = typer.Typer()
Force = Annotated[bool, typer.Option("--force", help="Pass the verdict and the MEI thresholds. It is recorded.")]
Public = Annotated[bool, typer.Option("--public/--private", help="Unless public, a public repository is refused.")]


@app.command()
def publish(
    config: AnyConfig = None,
    manifest: Annotated[Path | None, typer.Option("--manifest", "-m", help="Publish the run beside it.")] = None,
    generation: AnyGeneration = None,
    skip_hf: Annotated[bool, typer.Option("--skip-hf", help="Not to the Hub.")] = False,
    skip_pin: Annotated[bool, typer.Option("--skip-pin", help="Not to Lighthouse or IPFS.")] = False,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Write it to this new folder, and send nothing.")
    ] = None,
    public: Annotated[bool, typer.Option("--public", help="Let anyone see it. IPFS needs this.")] = False,
    force: Force = False,
    with_dreams: Annotated[bool, typer.Option("--with-dreams", help="Also upload the rows it trained on.")] = False,
    gguf: Annotated[GgufType | None, typer.Option(help="Add a GGUF of this type, and a Modelfile.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go where.")] = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Publish a generation, by default the champion, to each target that is configured."""
    from mindxtrain_assets.release.candidate import at, locate
    from mindxtrain_assets.release.publish import publish, write_release

    if out and (dry_run or public):
        raise InputError("--out sends nothing, so it takes neither --dry-run nor --public. Leave those out.", 2)
    if manifest and not manifest.exists():
        raise InputError(f"{manifest}: no such manifest file. Check --manifest.")
    if manifest and manifest.is_file() and manifest.name != "manifest.json":
        raise InputError(f"{manifest}: give the manifest.json that lies in the run's folder.")
    beside = manifest and (manifest if manifest.is_dir() else manifest.parent)
    own = str(beside / "config.snapshot.yaml") if beside else None
    folder, recipe = locate(home(), config or own, generation, overrides)
    candidate = at(home(), (beside or folder) / "checkpoint", recipe)
    if out:
        result = write_release(candidate, out, say, force, with_dreams, gguf)
    else:
        result = publish(candidate, say, skip_hf, skip_pin, force, with_dreams, dry_run, public, gguf)
    if as_json or dry_run:
        return print_json(result)
    places = [result.get("folder"), result["hf_repo_id"], result["lighthouse_cid"]]
    where = (
        f"is published {'for anyone' if result['public'] else 'privately'}: {', '.join(filter(None, places))}"
        if any(places)
        else "was sent nowhere"
    )
    gate = "bypassed the gates (promotion_bypassed)" if result["promotion_bypassed"] else "passed the gates"
    show(f"{candidate.name} {gate}, and {where}")


@app.command()
def pointers(
    generation: AnyGeneration = None,
    inft: Annotated[str | None, typer.Option(metavar="CHAIN:CONTRACT:TOKEN", help="On base or base_sepolia.")] = None,
    asa: Annotated[str | None, typer.Option(metavar="NETWORK:ASSET", help="On mainnet or testnet.")] = None,
    agenticplace: Annotated[str | None, typer.Option(metavar="URL", help="Its listing.")] = None,
    bankon: Annotated[str | None, typer.Option(metavar="NAME", help="Such as fleet.bankon.eth.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show or record where a generation is tokenized or listed, for the ledger and the model card. Calls nothing."""
    from mindxtrain_assets.release import pointers as recorded
    from mindxtrain_assets.release.candidate import at, locate

    given: dict[str, object] = {"agenticplace": agenticplace, "bankon": bankon}
    for kind, text, shape in (("inft", inft, recorded.Inft), ("asa", asa, recorded.Asa)):
        if text is not None and len(parts := text.split(":")) != len(shape.model_fields):
            raise InputError(f"--{kind}: give {':'.join(shape.model_fields).upper()}.", 2)
        given[kind] = None if text is None else dict(zip(shape.model_fields, parts, strict=True))
    candidate = at(home(), locate(home(), None, generation)[0] / "checkpoint")
    is_asked = all(value is None for value in given.values())
    found = recorded.pointers_of(candidate) if is_asked else recorded.record(candidate, given)
    lines = [f"{title}: {text}" for title, text in recorded.in_words(found)]
    print_json(found) if as_json else show("\n".join(lines) or f"{candidate.name} has no pointer.")
