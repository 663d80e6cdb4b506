"""`mindxtrain dataset`."""

from pathlib import Path
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, Config, Overrides, help_without_a_command, print_json

app = typer.Typer(help="Prepare training data.", callback=help_without_a_command, invoke_without_command=True)


@app.command()
def prep(
    config: Config,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="[default: out/dataset]")] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Read, split, tokenize and pack the recipe's rows, and copy the shards to a folder."""
    from mindxtrain_assets.cli.generations import folder_of, make, resolve
    from mindxtrain_assets.core.files import write_atomic
    from mindxtrain_assets.core.home import shown
    from mindxtrain_assets.corpus.funnel import Funnel

    recipe = resolve(config, overrides)
    make(recipe, "packed_shards")
    run = folder_of(recipe)
    out = out or run.home / "dataset"
    files = {path.name: path for path in run.of("packed_shards").iterdir()}
    if out.resolve() != run.of("packed_shards").resolve():
        for name, path in files.items():
            write_atomic(out / name, path.read_bytes())
        for stale in out.glob("shard-[0-9][0-9][0-9][0-9][0-9].tar"):
            if stale.name not in files:
                stale.unlink()
    summary = run.require("packed_shards").summary
    if as_json:
        return print_json({"directory": shown(out)} | summary)
    print(f"Rows: {Funnel(**summary['funnel'])}\nShards: {summary['shards']} in {shown(out)}")
