"""`mindxtrain init`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def init(
    template: Annotated[str, typer.Option("--template", "-t", help="A built-in recipe.")] = "qwen3_8b_sft_lora",
    out: Annotated[Path, typer.Option("--out", "-o", help="Overwritten if it exists.")] = Path("run.yaml"),
    names: Annotated[bool, typer.Option("--list", help="Print the built-in names.")] = False,
) -> None:
    """Copy a built-in recipe to edit."""
    from mindxtrain_assets.core.files import write_atomic
    from mindxtrain_assets.recipe.load import built_in_names, built_in_path

    if names:
        return print("\n".join(built_in_names()))
    write_atomic(out, built_in_path(template).read_bytes())
    print(f"Wrote {out} from {template}.")
