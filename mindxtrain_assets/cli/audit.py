"""`mindxtrain audit`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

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
SHOWN_ROWS = 10
RowId = Annotated[str, typer.Argument(metavar="ROW_ID", help="A row's id, or its first 8 or more digits.")]
AsJsonLines = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]


@app.callback(invoke_without_command=True)
def audit(context: typer.Context) -> None:
    help_without_a_command(context)
    if context.invoked_subcommand not in (None, "forget", "repair", "ledger", "rebuild"):
        for note in context.with_resource(for_questions(home())):
            say(f"note: {note}")


def _places(row: dict[str, Any], most: int = 1) -> str:
    return some([f"{place['file']}:{place['line']}" for place in row["sources"]], most)


def _show_trace(row: dict[str, Any]) -> None:
    state = " (purged)" if row["purged"] else " (forgotten)" if row["tombstoned"] else ""
    show(f"Row {row['row_id']}{state}\n  read from: {_places(row, 5)}")
    show(f"  in the weights of: {', '.join(row['generations']) or 'no generation'}")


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
            show(f"{row['row_id']}  {row['split']:<8} {_places(row)}  {answer}")


@app.command()
def trace(row_id: RowId, as_json: AsJson = False) -> None:
    """Name every generation whose weights saw a row."""
    from mindxtrain_assets.registry.audit.search import full_id
    from mindxtrain_assets.registry.audit.trace import trace

    (row,) = trace(home(), [full_id(home(), row_id)])
    if as_json:
        return print_json(row)
    _show_trace(row)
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
            _show_trace(row)
            show(f"  in {row['found_in']}: … {row['excerpt']} …")
    say(f"{len(found)} rows match.")


@app.command()
def forget(
    row_ids: Annotated[list[str] | None, typer.Argument(metavar="ROW_ID...", help="Or its first 8 digits.")] = None,
    departed: Annotated[
        str | None, typer.Option(metavar="GENERATION", help="The rows in its weights that have left the source.")
    ] = None,
    purge: Annotated[bool, typer.Option("--purge", help="Also erase the stored text. Cannot be undone.")] = False,
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Tombstone rows: nothing trains on them again, and no model that saw one is promoted, served or published."""
    from mindxtrain_assets.pipeline.registry import Registry
    from mindxtrain_assets.pipeline.run_folder import find_generation
    from mindxtrain_assets.registry.audit.search import full_id
    from mindxtrain_assets.registry.audit.trace import trace
    from mindxtrain_assets.registry.departed import departed_rows
    from mindxtrain_assets.release.forgetting import forget

    if not (row_ids or departed):
        raise InputError("Give a ROW_ID, from `audit search` or `audit rows`, or --departed GENERATION.")
    gone = departed_rows(find_generation(home(), departed)) if departed else []
    if not (ids := list(dict.fromkeys([*(full_id(home(), each) for each in row_ids or ()), *gone]))):
        return print_json({"row_ids": []}) if as_json else show(f"Every row of {departed} is still in the source.")
    erased = forget(home(), ids, purge, reason, say)
    rows, registry = trace(home(), ids), Registry(home()).read()
    tainted = {name for row in rows for name in row["generations"]}
    for entry in registry.entries:
        if entry.kind == "publish" and entry.generation in tainted:
            say(f"note: {entry.generation} learned it, and was published on {entry.at}. Withdraw it there.")
    for link in erased.other_links:
        say(f"note: a hard link outside the home still holds the text: {link}")
    if purge and row_ids:
        say("note: your own source files still hold the text. Later generations neither store nor learn it.")
    champions = {project: run.name if run else None for project, run in registry.champions().items()}
    if as_json:
        facts: dict[str, Any] = {
            "champion": next(iter(champions.values()), None),
            "champions": champions,
            "row_ids": ids,
        }
        facts |= {"erased": erased.files, "other_links": erased.other_links} if purge else {}
        return print_json((rows[0] if len(rows) == 1 else {}) | facts)
    for row in rows[:SHOWN_ROWS]:
        _show_trace(row)
    if len(rows) > SHOWN_ROWS:
        show(f"and {len(rows) - SHOWN_ROWS} more rows")
    for name, files in erased.files.items():
        show(f"  erased from {len(files)} files of {name}")
    show(f"Champion: {', '.join(name or 'the base model' for name in champions.values()) or 'the base model'}")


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
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write one self-contained HTML page about a generation."""
    from mindxtrain_assets.pipeline.run_folder import find_generation
    from mindxtrain_assets.registry.audit.report import render

    page, problems = render(find_generation(home(), generation))
    default = (home() / "reports" if is_writable(home()) else Path()) / f"{generation}.html"
    is_our_place = out is None and default.is_relative_to(home())
    write_outputs("audit report", {(out := out or default): page.encode()}, force or is_our_place)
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
