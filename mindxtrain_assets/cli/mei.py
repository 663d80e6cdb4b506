"""`mindxtrain mei`."""

from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, Force, help_without_a_command, print_json, say, show
from mindxtrain_assets.core.home import home
from mindxtrain_assets.core.made import write_outputs
from mindxtrain_assets.core.text import printable, some

app = typer.Typer(help="The mindX Efficiency Index.", callback=help_without_a_command, invoke_without_command=True)


@app.command()
def score(
    record: Annotated[Path, typer.Argument(help="A measurement record, such as mei/record.json of a run.")],
    out: Annotated[Path | None, typer.Option(help="Write the score here, not to standard output.")] = None,
    force: Force = False,
    history: Annotated[bool, typer.Option(help="Add the score to the history.")] = True,
    as_json: AsJson = False,
) -> None:
    """Score a record, and preview the promotion gate."""
    from mindxtrain_assets.core.errors import InputError
    from mindxtrain_assets.core.files import to_json
    from mindxtrain_assets.metrics.mei import formula
    from mindxtrain_assets.metrics.mei.history import Entry, History, refusals
    from mindxtrain_assets.metrics.mei.record import read_record

    measured = read_record(record)
    result, basis = formula.score(measured), formula.basis(measured)
    if basis.profile == "local" and not measured.quality_raw:
        raise InputError(f"{record}: quality_raw is empty, so there is no score. Run with a hold-out.")
    if out:
        write_outputs("mei score", {out: f"{to_json(result.model_dump(mode='json'))}\n".encode()}, force)
    if as_json or not out:
        print_json(result.model_dump(mode="json"))
    past = History(home())
    reasons = refusals(result, past.champion(basis.like))
    tell = say if as_json else print
    tell(printable(f"{measured.model_id}: {formula.describe(result, basis)}"))
    tell("\n  ".join(["Not promotable:", *reasons]) if reasons else "Promotable.")
    if history:
        name = measured.model_id
        past.append(Entry(run_id=name, model_id=name, model_sha256=measured.model_sha256, score=result, basis=basis))


@app.command("history")
def show_history(
    last: Annotated[int, typer.Option("--last", "-n", help="0 or less shows all.")] = 10,
    promoted_only: Annotated[bool, typer.Option("--promoted-only")] = False,
    as_json: AsJson = False,
) -> None:
    """List past scores, oldest first."""
    from mindxtrain_assets.metrics.mei.history import History

    past = History(home())
    entries, invalid = past.read()
    if invalid:
        say(f"note: {past.path}: skipped lines that are not entries: {some([str(line) for line in invalid])}")
    entries = [entry for entry in entries if entry.promoted or not promoted_only][-max(last, 0) :]
    if as_json:
        return print_json([entry.model_dump(mode="json") for entry in entries])
    if not entries:
        say("No scores yet.")
    for entry in entries:
        provisional = " (prov)" if entry.score.mab_provisional else ""
        mark = f" [{entry.basis.like}]" if entry.basis.profile == "local" else provisional
        star = "★" if entry.promoted else "·"
        show(f"{star} {entry.timestamp} {entry.model_id} MEI={entry.score.composite:.3f}{mark}")
