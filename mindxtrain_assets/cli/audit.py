"""`mindxtrain audit`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from mindxtrain_assets.cli.output import (
    AsJson,
    Generation,
    Reason,
    columns,
    help_without_a_command,
    print_json,
    say,
    show,
)
from mindxtrain_assets.core.files import to_json_line, write_atomic
from mindxtrain_assets.core.home import home, shown
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import figure, one_line, some

app = typer.Typer(help="Which rows are in which model.", callback=help_without_a_command, invoke_without_command=True)
RowId = Annotated[str, typer.Argument(metavar="ROW_ID", help="A row's id, or its first 8 or more digits.")]
AsJsonLines = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]


def _places(row: dict[str, Any], most: int = 1) -> str:
    return some([f"{place['file']}:{place['line']}" for place in row["sources"]], most)


def _show_trace(row: dict[str, Any]) -> None:
    state = " (purged)" if row["purged"] else " (forgotten)" * row["tombstoned"]
    show(f"Row {row['row_id']}{state}\n  read from: {_places(row, 5)}")
    show(f"  in the weights of: {', '.join(row['generations']) or 'no generation'}")


@app.command()
def rows(
    generation: Generation,
    everything: Annotated[bool, typer.Option("--all", help="Also the distinct rows that were left out.")] = False,
    as_json: AsJsonLines = False,
) -> None:
    """List the rows that a generation or its ancestors trained on, and those that it held out."""
    from mindxtrain_assets.audit.rows import rows_of
    from mindxtrain_assets.resources.run_folder import find_generation

    for row in rows_of(find_generation(home(), generation), everything):
        if as_json:
            print(to_json_line(row), end="")
        else:
            answer = one_line(redact(row["messages"][-1]["content"]), 60) if row["messages"] else "(no stored text)"
            show(f"{row['row_id']}  {row['split']:<8} {_places(row)}  {answer}")


@app.command()
def trace(row_id: RowId, as_json: AsJson = False) -> None:
    """Name every generation whose weights saw a row."""
    from mindxtrain_assets.audit.trace import full_id, trace

    (row,) = trace(home(), [full_id(home(), row_id)])
    if as_json:
        return print_json(row)
    _show_trace(row)
    for name, fate in row["fates"].items():
        show(f"  {name}: {fate}")


@app.command()
def search(text: Annotated[str, typer.Argument(help="Plain text, in any case.")], as_json: AsJsonLines = False) -> None:
    """Find the rows that hold a text, and the generations that learned them."""
    from mindxtrain_assets.audit.trace import search

    found = search(home(), text)
    for row in found:
        if as_json:
            print(to_json_line(row), end="")
        else:
            _show_trace(row)
            show(f"  … {row['excerpt']} …")
    say(f"{len(found)} rows match.")


@app.command()
def forget(
    row_id: RowId,
    purge: Annotated[bool, typer.Option("--purge", help="Also erase its stored text. Cannot be undone.")] = False,
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Tombstone a row: nothing trains on it again, and no model that saw it can be promoted."""
    from mindxtrain_assets.audit.forget import forget
    from mindxtrain_assets.audit.trace import full_id

    row = forget(home(), full_id(home(), row_id), purge, reason, say)
    if purge:
        say("note: your own source files still hold the text, and the weights that saw it may recall it.")
    if as_json:
        return print_json(row)
    _show_trace(row)
    for name, files in row.get("erased", {}).items():
        show(f"  erased from {len(files)} files of {name}")
    show(f"Champion: {row['champion'] or 'the base model'}")


@app.command()
def diff(a: str, b: str, as_json: AsJson = False) -> None:
    """Compare the rows, sources, recipes, artifacts and scores of two generations."""
    from mindxtrain_assets.audit.diff import diff
    from mindxtrain_assets.resources.run_folder import find_generation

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
    as_json: AsJson = False,
) -> None:
    """Write one self-contained HTML page about a generation."""
    from mindxtrain_assets.audit.report import render
    from mindxtrain_assets.resources.run_folder import find_generation

    page, problems = render(find_generation(home(), generation))
    out = out or home() / "reports" / f"{generation}.html"
    write_atomic(out, page)
    print_json({"report": shown(out), "problems": problems}) if as_json else show(shown(out))
    if problems:
        say(f"{generation} does NOT verify, and the report says so: {some(problems)}")
        raise typer.Exit(2)


@app.command()
def ledger(as_json: AsJsonLines = False) -> None:
    """Verify the ledger, and list its decisions."""
    from mindxtrain_assets.signing.ledger import Ledger

    for entry in Ledger(home()).entries():
        print(entry.model_dump_json()) if as_json else show(str(entry))


@app.command()
def sql(query: Annotated[str, typer.Argument(help="Try: show tables")], as_json: AsJsonLines = False) -> None:
    """Query the lineage of every generation with DuckDB."""
    from mindxtrain_assets.audit import database

    names, found = database.query(home(), query)
    if not as_json:
        return show(columns([names, *([str(value) for value in row] for row in found)], left=len(names)))
    for row in found:
        print(json.dumps(dict(zip(names, row, strict=True)), default=str, ensure_ascii=False))


@app.command()
def rebuild() -> None:
    """Build lineage.duckdb again from the run folders and the ledger."""
    from mindxtrain_assets.audit import database

    show(shown(database.rebuild(home())))
