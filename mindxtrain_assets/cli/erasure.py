"""`mindxtrain audit forget`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mindxtrain_assets.cli.output import AsJson, Reason, print_json, say, show
from mindxtrain_assets.cli.proofs import write_certificate
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import home
from mindxtrain_assets.core.made import check_replaceable
from mindxtrain_assets.core.text import some

if TYPE_CHECKING:
    from mindxtrain_assets.registry.audit.selection import Selection

app = typer.Typer()
SHOWN_ROWS = 10


def places(row: dict[str, Any], most: int = 1) -> str:
    return some([f"{place['file']}:{place['line']}" for place in row["sources"]], most)


def show_trace(row: dict[str, Any]) -> None:
    state = " (purged)" if row["purged"] else " (forgotten)" if row["tombstoned"] else ""
    show(f"Row {row['row_id']}{state}\n  read from: {places(row, 5)}")
    show(f"  in the weights of: {', '.join(row['generations']) or 'no generation'}")


def _preview(selection: "Selection") -> str:
    lines = [f"{row['row_id']}  {places(row)}  {row.get('excerpt', '')}" for row in selection.rows]
    unchecked = f"Not looked into, as they are neither stored nor on disk: {some(selection.unchecked)}."
    return "\n".join([*lines, str(selection), *([unchecked] if selection.unchecked else [])])


def _confirm(selection: "Selection", is_confirmed: bool) -> None:
    say(_preview(selection))
    if not (is_confirmed or (sys.stdin.isatty() and typer.confirm("Forget them? It cannot be undone.", err=True))):
        raise InputError("Nothing was forgotten. If these are the rows, add --yes.")


def _carry_out(selection: "Selection", purge: bool, reason: str) -> dict[str, Any]:
    from mindxtrain_assets.pipeline.registry import Registry
    from mindxtrain_assets.registry.audit.forget import request_of
    from mindxtrain_assets.registry.status import champion_names
    from mindxtrain_assets.release.forgetting import forget

    erased = forget(home(), selection.ids, purge, reason, say)
    champions = champion_names(registry := Registry(home()).read())
    for entry in registry.entries:
        if entry.kind == "publish" and entry.generation in selection.tainted:
            say(f"note: {entry.generation} learned it, and was published on {entry.at}. Withdraw it there.")
    for link in erased.other_links:
        say(f"note: a hard link outside the home still holds the text: {link}")
    return {
        "champion": next(iter(champions.values()), None),
        "champions": champions,
        "row_ids": [row["row_id"] for row in selection.rows],
        "request": request_of(registry, set(selection.ids)),
    } | ({"erased": erased.files, "other_links": erased.other_links} if purge else {})


@app.command()
def forget(
    row_ids: Annotated[list[str] | None, typer.Argument(metavar="ROW_ID...", help="Or its first 8 digits.")] = None,
    search: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Every row that holds this text.")] = None,
    subject: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Every row with this value, later ones too.")
    ] = None,
    departed: Annotated[
        str | None, typer.Option(metavar="GENERATION", help="The rows in its weights that have left the source.")
    ] = None,
    purge: Annotated[bool, typer.Option("--purge", help="Also erase the stored text. Cannot be undone.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it would take.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --search or --subject: do not ask.")] = False,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a signed erasure certificate.")
    ] = None,
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Tombstone rows: nothing trains on them again, and no model that saw one is promoted, served or published."""
    from mindxtrain_assets.registry.audit.selection import select
    from mindxtrain_assets.registry.audit.trace import trace

    if not (row_ids or search or subject or departed):
        raise InputError("Give a ROW_ID, --search TEXT, --subject FIELD=VALUE or --departed GENERATION.")
    if certificate:
        check_replaceable(certificate, "audit certificate")
    selection = select(home(), row_ids or (), search or (), subject or (), departed)
    if not selection.ids:
        nothing = "No row holds that text." if search else f"Every row of {departed} is still in the source."
        return print_json({"row_ids": []}) if as_json else show(nothing)
    if dry_run:
        facts: dict[str, Any] = {
            "dry_run": True,
            "row_ids": [row["row_id"] for row in selection.rows],
            "rows": selection.rows,
        }
        facts |= {"tainted": selection.tainted, "unchecked": selection.unchecked}
        return print_json(facts) if as_json else show(_preview(selection))
    if search or subject:
        _confirm(selection, yes)
    facts = _carry_out(selection, purge, reason)
    if purge and (row_ids or search or subject):
        say("note: your own source files still hold the text. Later generations neither store nor learn it.")
    if certificate:
        write_certificate([facts["request"]] if facts["request"] else selection.ids, certificate)
    rows = trace(home(), [row["row_id"] for row in selection.rows])
    if as_json:
        return print_json((rows[0] if len(rows) == 1 else {}) | facts)
    for row in rows[:SHOWN_ROWS]:
        show_trace(row)
    if len(rows) > SHOWN_ROWS:
        show(f"and {len(rows) - SHOWN_ROWS} more rows")
    for name, files in facts.get("erased", {}).items():
        show(f"  erased from {len(files)} files of {name}")
    show(f"Champion: {', '.join(name or 'the base model' for name in facts['champions'].values()) or 'the base model'}")
    if facts["request"] and not certificate:
        show(f"For a certificate: mindxtrain audit certificate {facts['request']} -o FILE")
