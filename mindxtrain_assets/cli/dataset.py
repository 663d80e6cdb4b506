"""`mindxtrain dataset`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mindxtrain_assets.cli.output import (
    AsJson,
    Config,
    Force,
    Overrides,
    columns,
    help_without_a_command,
    print_json,
    say,
    show,
)
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import to_json_line
from mindxtrain_assets.core.home import home
from mindxtrain_assets.core.made import check_replaceable, write_outputs
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line

if TYPE_CHECKING:
    from mindxtrain_assets.recipe.schema import Recipe

app = typer.Typer(help="Check and prepare training data.", callback=help_without_a_command, invoke_without_command=True)
SHOWN_ROWS = 20


def _show_check(facts: dict[str, Any]) -> None:
    from mindxtrain_assets.data.funnel import examples

    rejected, kinds = facts["rejected"], ", ".join(f"{count} {kind}" for kind, count in facts["kinds"].items())
    counts = f"{facts['rows_kept']} kept + {facts['duplicates']} duplicate + {len(rejected)} rejected"
    show(f"Rows: {facts['rows_read']} read = {counts}{examples(rejected, SHOWN_ROWS)}")
    show(f"Kept: {kinds or 'nothing'}\nCorpus hash: {facts['corpus_hash']}")
    if row := facts["example"]:
        show(f"\n{row['file']}:{row['line']} is read as:")
        for turn in [*row["messages"], *row.get("rejected", ())]:
            role = "rejected" if turn not in row["messages"] else turn["role"]
            calls = (to_json_line(call["function"]) for call in turn.get("tool_calls", ()))
            text = " | ".join(filter(None, [turn.get("reasoning_content"), turn["content"], *calls]))
            show(f"  {role}{' (not trained)' if 'weight' in turn else ''}: {one_line(redact(text))}")
    if tokens := facts["tokens"]:
        if lengths := [[name, *map(str, tokens[name].values())] for name in ("row", "answer") if tokens[name]]:
            show("\n" + columns([["tokens", *tokens["row"]], *lengths]))
        lost = tokens["would_not_fit"]
        fit = f"{tokens['rows_that_fit']} rows fit in {tokens['limit']} tokens"
        show(f"{fit}, and {len(lost)} do not{examples(lost, SHOWN_ROWS)}")


def _recipe_for(path: str | None, recipe: str | None, overrides: list[str] | None) -> "Recipe":
    from mindxtrain_assets.data.sources import data_overrides
    from mindxtrain_assets.recipe.load import DEFAULT_RECIPE, load_recipe, parse_overrides

    if path is None and recipe is None and not overrides:
        raise typer.BadParameter("give a PATH, or a --recipe whose source to read.")
    source = {} if path is None else data_overrides(path)
    return load_recipe(recipe or DEFAULT_RECIPE, source | parse_overrides(overrides or []))


@app.command()
def check(
    path: Annotated[str | None, typer.Argument(help="As for --data.  [default: the recipe's source]")] = None,
    recipe: Annotated[
        str | None, typer.Option("--recipe", help="Also count tokens, with its model's tokenizer.")
    ] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Say what would be kept of some files, and why the rest would not. Loads no model and stores nothing."""
    from tempfile import TemporaryDirectory

    from mindxtrain_assets.data.funnel import about_unused
    from mindxtrain_assets.data.gather import gather
    from mindxtrain_assets.stages.curation.check import DatasetCheck

    chosen = _recipe_for(path, recipe, overrides)
    checked = DatasetCheck(chosen, knows_method=recipe is not None)
    with TemporaryDirectory() as work:
        gathered = gather(chosen.data, Path(work))
        rows = checked.kept_rows(gathered.files)
        if recipe is not None:
            from mindxtrain_assets.model.encoding.chat import ChatEncoder
            from mindxtrain_assets.pipeline.hub import Hub

            folder, context_tokens = Hub().tokenizer_of(chosen.model)
            checked.measure(rows, ChatEncoder(folder, chosen.model.trust_remote_code), context_tokens)
        for _ in rows:
            pass
    facts = checked.result()
    print_json(facts) if as_json else _show_check(facts)
    if not facts["rows_kept"]:
        first = facts["rejected"][:1]
        cause = "{file}:{line}: {reason}".format(**first[0]) if first else "its files are empty"
        raise InputError(f"{chosen.data.described} has no usable row: {cause}")
    for note in [
        *gathered.notes,
        *about_unused(checked.unused),
        *(f"a run would stop: {stop}" for stop in facts["would_stop_a_run"]),
    ]:
        say(f"note: {note}")


@app.command("show")
def show_rows(
    path: Annotated[str | None, typer.Argument(help="As for --data.  [default: the recipe's source]")] = None,
    recipe: Annotated[
        str | None, typer.Option("--recipe", help="For its model and method.  [default: quickstart]")
    ] = None,
    most: Annotated[int | None, typer.Option("--rows", "-n", min=1, help="[default: 5; with --json, all]")] = None,
    overrides: Overrides = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Print rows as the model will see them. What is trained stands between ⟦ and ⟧. Stores nothing."""
    from itertools import islice
    from tempfile import TemporaryDirectory

    from mindxtrain_assets.data.gather import gather
    from mindxtrain_assets.model.encoding.chat import ChatEncoder
    from mindxtrain_assets.pipeline.hub import Hub
    from mindxtrain_assets.pipeline.registry import Registry
    from mindxtrain_assets.stages.curation.preview import preview

    chosen = _recipe_for(path, recipe, overrides)
    with TemporaryDirectory() as work:
        files, count = gather(chosen.data, Path(work)).files, 0
        folder, context_tokens = Hub().tokenizer_of(chosen.model)
        encoder, limit = ChatEncoder(folder, chosen.model.trust_remote_code), chosen.data.token_limit(context_tokens)
        rows = preview(files, chosen, encoder, limit, Registry(home()).read().tombstones)
        for count, row in enumerate(islice(rows, most or (None if as_json else 5)), 1):  # noqa: B007
            if as_json:
                print(to_json_line(row), end="")
            elif "set_aside" in row:
                show(f"--- {row['file']}:{row['line']} is set aside: {row['set_aside']}")
            else:
                marked = (
                    f"⟦{p['text']}⟧{' (rejected)' if 'rejected' in p else ''}" if p["trained"] else p["text"]
                    for p in row["pieces"]
                )
                show(f"--- {row['file']}:{row['line']}\n{''.join(marked)}")
    if not count:
        raise InputError(f"{chosen.data.described} has no row: its files are empty.")


@app.command()
def prep(
    config: Config,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="[default: out/dataset]")] = None,
    force: Force = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Read, split, tokenize and pack the recipe's rows, and copy the shards to a folder."""
    from mindxtrain_assets.cli.generations import folder_of, make, resolve
    from mindxtrain_assets.core.home import shown
    from mindxtrain_assets.data.funnel import Funnel

    recipe = resolve(config, overrides)
    make(recipe, "packed_shards")
    run = folder_of(recipe)
    out = out or run.home / "dataset"
    files = {path.name: path for path in run.of("packed_shards").iterdir()}
    if out.resolve() != run.of("packed_shards").resolve():
        stale = [path for path in out.glob("shard-[0-9][0-9][0-9][0-9][0-9].tar") if path.name not in files]
        for path in [] if force else stale:
            check_replaceable(path, "dataset prep")
        write_outputs("dataset prep", {out / name: path for name, path in files.items()}, force)
        for path in stale:
            path.unlink()
    summary = run.require("packed_shards").summary
    if as_json:
        return print_json({"directory": shown(out)} | summary)
    print(f"Rows: {Funnel(**summary['funnel'])}\nShards: {summary['shards']} in {shown(out)}")
