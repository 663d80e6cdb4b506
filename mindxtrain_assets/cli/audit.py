"""`mindxtrain audit`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli import erasure, proofs
from mindxtrain_assets.cli.erasure import places, show_trace
from mindxtrain_assets.cli.opening import for_questions
from mindxtrain_assets.cli.output import (
    AsJson,
    Force,
    Generation,
    Reason,
    columns,
    help_without_a_command,
    print_json,
    say,
    show,
)
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import to_json_line
from mindxtrain_assets.core.home import home, is_writable, shown
from mindxtrain_assets.core.made import write_outputs
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import figure, one_line, some

app = typer.Typer(help="Which rows are in which model.")
app.add_typer(erasure.app)
app.add_typer(proofs.app)
RowId = Annotated[str, typer.Argument(metavar="ROW_ID", help="A row's id, or its first 8 or more digits.")]
AsJsonLines = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]


@app.callback(invoke_without_command=True)
def audit(context: typer.Context) -> None:
    help_without_a_command(context)
    if context.invoked_subcommand not in (None, "forget", "repair", "ledger", "rebuild", *proofs.COMMANDS):
        for note in context.with_resource(for_questions(home())):
            say(f"note: {note}")


@app.command()
def rows(
    generation: Generation,
    everything: Annotated[bool, typer.Option("--all", help="Also the distinct rows that were left out.")] = False,
    as_json: AsJsonLines = False,
) -> None:
    """List the rows that a generation or its ancestors trained on, and those that it held out."""
    from mindxtrain_assets.pipeline.run_folder import find_generation
    from mindxtrain_assets.registry.audit.rows import rows_of

    for row in rows_of(find_generation(home(), generation), everything):
        if as_json:
            print(to_json_line(row), end="")
        else:
            answer = one_line(redact(row["messages"][-1]["content"]), 60) if row["messages"] else "(no stored text)"
            show(f"{row['row_id']}  {row['split']:<8} {places(row)}  {answer}")


@app.command()
def trace(row_id: RowId, as_json: AsJson = False) -> None:
    """Name every generation whose weights saw a row."""
    from mindxtrain_assets.registry.audit.search import full_id
    from mindxtrain_assets.registry.audit.trace import trace

    (row,) = trace(home(), [full_id(home(), row_id)])
    if as_json:
        return print_json(row)
    show_trace(row)
    for name, fate in row["fates"].items():
        show(f"  {name}: {fate}")


@app.command()
def search(text: Annotated[str, typer.Argument(help="Plain text, in any case.")], as_json: AsJsonLines = False) -> None:
    """Find a text in all that the home stores, and the generations that learned them."""
    from mindxtrain_assets.registry.audit.search import search

    found = search(home(), text)
    for row in found:
        if as_json:
            print(to_json_line(row), end="")
        else:
            show_trace(row)
            show(f"  in {row['found_in']}: … {row['excerpt']} …")
    say(f"{len(found)} rows match.")


@app.command()
def why(
    generation: Generation,
    prompt: Annotated[str | None, typer.Option(help="What the user said.")] = None,
    answer: Annotated[str | None, typer.Option(help="What the model answered.")] = None,
    system: Annotated[str | None, typer.Option(help="The system prompt, if there was one.")] = None,
    row: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In their place: a file with one conversation.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many rows to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Rank the rows that a generation learned by how much they stand behind one answer."""
    from mindxtrain_assets.data.reading.read import read_value
    from mindxtrain_assets.data.reading.reader import read_rows
    from mindxtrain_assets.data.sources import check_readable
    from mindxtrain_assets.pipeline.run_folder import find_generation

    run = find_generation(home(), generation)
    if bool(row) == bool(prompt or answer or system) or not (row or (prompt and answer)):
        raise InputError("Give --prompt and --answer, or else --row FILE.")
    if row:
        check_readable(row)
    reads = list(read_rows(row)) if row else [read_value(1, {"system": system, "prompt": prompt, "completion": answer})]
    if len(reads) != 1 or not (exchange := reads[0].conversation) or len(exchange["messages"]) < 2:
        fault = reads[0].reason or "it has no prompt" if len(reads) == 1 else f"it has {len(reads)} rows"
        raise InputError(f"{row or 'The exchange'}: {fault}. Give one conversation that ends with the answer.")

    from mindxtrain_assets.registry.audit.why import why

    with redirect_stdout(sys.stderr):
        found = why(run, exchange, top, say)
    if as_json:
        return print_json(found)
    for each in found["rows"]:
        said = f"{one_line(each['prompt'], 70)} → {one_line(each['answer'], 50)}"
        show(f"{each['score']:7.3f}  {each['row_id']}  {places(each)}  {said}")
    say(f"Of {found['rows_scored']} rows. A score is the rise in a row's loss, in nats, with the answer unlearned.")
    if found["rows_not_scored"]:
        say(f"note: {found['rows_not_scored']} more were not scored: they are purged, too long or undesirable.")


@app.command()
def diff(a: str, b: str, as_json: AsJson = False) -> None:
    """Compare the rows, sources, recipes, artifacts and scores of two generations."""
    from mindxtrain_assets.pipeline.run_folder import find_generation
    from mindxtrain_assets.registry.audit.diff import diff

    found = diff(find_generation(home(), a), find_generation(home(), b))
    for name in found["rows_unknown"]:
        say(f"note: {name} was imported, so its rows are unknown.")
    if as_json:
        return print_json(found)
    ids, files = found["rows"], found["sources"]
    table = [
        ["", a, b],
        ["rows that only it learned", str(len(ids["only_a"])), str(len(ids["only_b"]))],
        ["source files that only it read", str(len(files["only_a"])), str(len(files["only_b"]))],
        *([key, *map(str, values)] for key, values in found["recipe"].items()),
        *([name, *map(figure, values)] for name, values in found["scores"].items()),
    ]
    show(f"{columns(table)}\n\nBoth learned {ids['both']} rows. {len(files['changed'])} source files changed.")
    show(f"Artifacts that differ: {', '.join(found['assets']) or 'none'}. --json lists the rows and files.")
    if found["scores"] and "dream_corpus" in found["assets"]:
        say("note: each score is on its generation's own hold-out. The gate compares two on the same prompts.")


@app.command()
def report(
    generation: Generation,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="[default: out/reports/GENERATION.html]")] = None,
    attachments: Annotated[bool, typer.Option("--attachments", help="Also write its attachments beside it.")] = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write one self-contained HTML page about a generation."""
    from mindxtrain_assets.pipeline.run_folder import find_generation
    from mindxtrain_assets.registry.audit.attachments import attachments as attached_to
    from mindxtrain_assets.registry.audit.report import render

    page, problems = render(run := find_generation(home(), generation))
    default = (home() / "reports" if is_writable(home()) else Path()) / f"{generation}.html"
    is_our_place = out is None and default.is_relative_to(home())
    out, attached = out or default, attached_to(run)[0] if attachments and not problems else {}
    files = {out: page} | {out.with_name(f"{out.stem}.{name}"): text for name, text in attached.items()}
    write_outputs("audit report", {path: text.encode() for path, text in files.items()}, force or is_our_place)
    print_json({"report": shown(out), "problems": problems}) if as_json else show(shown(out))
    if problems:
        say(f"{generation} does NOT verify, and the report says so: {some(problems)}")
        raise typer.Exit(2)


@app.command()
def ledger(as_json: AsJsonLines = False) -> None:
    """Verify the ledger, and list its decisions."""
    from mindxtrain_assets.provenance.signing.ledger import Ledger

    for entry in Ledger(home()).entries():
        print(entry.model_dump_json()) if as_json else show(str(entry))


@app.command()
def repair(reason: Reason = "", as_json: AsJson = False) -> None:
    """Mend a damaged ledger. No tombstone is lost, the damaged file is kept, and the repair is recorded."""
    from mindxtrain_assets.provenance.signing.repair import repair
    from mindxtrain_assets.release.forgetting import uphold_tombstones

    entry = repair(home(), reason)
    uphold_tombstones(home(), say)
    if as_json:
        return print_json({"repaired": entry is not None} | (entry.details if entry else {}))
    show(str(entry or "The ledger is intact."))
    if entry and entry.details["lines_lost"]:
        say("note: a lost line may have been a promotion or a rollback. Check the champion with `mindxtrain status`.")


@app.command()
def sql(query: Annotated[str, typer.Argument(help="Try: show tables")], as_json: AsJsonLines = False) -> None:
    """Query the lineage of every generation with DuckDB."""
    from mindxtrain_assets.registry.audit import database

    names, found = database.query(home(), query)
    if not as_json:
        return show(columns([names, *([str(value) for value in row] for row in found)], left=len(names)))
    for row in found:
        print(json.dumps(dict(zip(names, row, strict=True)), default=str, ensure_ascii=False))


@app.command()
def rebuild() -> None:
    """Build lineage.duckdb again from the run folders and the ledger."""
    from mindxtrain_assets.registry.audit import database

    show(shown(database.rebuild(home())))
