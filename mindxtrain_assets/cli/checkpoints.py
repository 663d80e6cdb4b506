"""The commands that take a trained checkpoint: `eval`, `quantize` and `eval-checkpoint`. None of them trains."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, Config, Overrides, print_json, say
from mindxtrain_assets.core.errors import InputError, MindxtrainError

if TYPE_CHECKING:
    from mindxtrain_assets.pipeline.run_folder import RunFolder
    from mindxtrain_assets.recipe.schema import Recipe

app = typer.Typer()
Checkpoint = Annotated[Path | None, typer.Option("--checkpoint", "-c", help="[default: the recipe's run]")]


def _find(recipe: "Recipe", given: Path | None) -> Path:
    from mindxtrain_assets.cli.generations import folder_of

    checkpoint = given or folder_of(recipe).of("checkpoint")
    if not checkpoint.is_dir():
        raise InputError(f"There is no checkpoint at {checkpoint}. Run `mindxtrain train` first, or pass --checkpoint.")
    return checkpoint


def _continue(recipe: "Recipe", checkpoint: Path, assets: list[str]) -> "RunFolder":
    """Goes on in the generation that trained the checkpoint. One from elsewhere gets a generation of its own."""
    from mindxtrain_assets.cli.generations import folder_of, make
    from mindxtrain_assets.core.hashing import digest_bytes, digest_directory
    from mindxtrain_assets.core.home import home
    from mindxtrain_assets.pipeline.hub import Hub
    from mindxtrain_assets.pipeline.pins import pin_of
    from mindxtrain_assets.pipeline.run_folder import RunFolder
    from mindxtrain_assets.recipe.load import revise

    checkpoint, pin = checkpoint.resolve(), pin_of(checkpoint)
    if pin and pin.revision is None:
        recipe = revise(recipe, {"model.name": str(Hub().locate(recipe.model, pin))})
    runs = (home() / "runs").resolve()
    if checkpoint == runs / checkpoint.parent.name / "checkpoint" and (checkpoint.parent / "lineage").is_dir():
        run = RunFolder(home(), checkpoint.parent.name)
        if run.record("checkpoint"):
            sections = {"quantize", "eval"} if "eval_report" in assets else {"quantize"}
            make(
                run.recipe().model_copy(update={s: getattr(recipe, s) for s in sections}),
                only=["recipe", *assets],
            )
            return run
    mark = digest_bytes(f"{digest_directory(checkpoint)}{recipe.model.name}".encode())[:8]
    changes = {
        "meta.run_name": f"{recipe.meta.run_name[:80]}-{mark}",
        "train.import_checkpoint": str(checkpoint),
    }
    imported = revise(recipe, changes)
    say(f"note: no generation here trained {checkpoint}; importing it as {imported.meta.run_name}.")
    make(imported, until=assets[-1])
    return folder_of(imported)


@app.command("eval")
def evaluate(
    config: Config, checkpoint: Checkpoint = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """Evaluate a checkpoint on the hold-out and the recipe's tasks. Prints {"<task>/<metric>": number}."""
    from mindxtrain_assets.cli.generations import resolve
    from mindxtrain_assets.core.home import shown

    recipe = resolve(config, overrides)
    run = _continue(recipe, _find(recipe, checkpoint), ["quantized_model", "eval_report"])
    scores = run.require("eval_report").summary["scores"]["new"]
    if not scores:
        raise MindxtrainError("Nothing was measured: no prompt is held out and eval.harness.tasks is empty.")
    say(f"Results: {shown(run.of('eval_report'))}")
    print_json(scores)


@app.command()
def quantize(
    config: Config, checkpoint: Checkpoint = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """Quantize a checkpoint with AMD Quark, into quantized/ beside it."""
    from mindxtrain_assets.cli.generations import export_folder, resolve
    from mindxtrain_assets.core.home import shown

    recipe = resolve(config, overrides)
    checkpoint = _find(recipe, checkpoint)
    if not recipe.quantize.active:
        say("note: quantization is off in the recipe. Set quantize.enabled and quantize.scheme to get a model.")
        return print_json({"directory": None, "scheme": None}) if as_json else None
    run = _continue(recipe, checkpoint, ["quantized_model"])
    target = checkpoint.resolve().parent / "quantized"
    export_folder(run.of("quantized_model"), target)
    summary = run.require("quantized_model").summary
    print_json({"directory": shown(target)} | summary) if as_json else print(
        f"Quantized ({summary['scheme']}): {shown(target)}"
    )


@app.command("eval-checkpoint")
def eval_checkpoint(
    config: Config,
    checkpoint: Checkpoint = None,
    jsonl: Annotated[Path | None, typer.Option(help="[default: the newest dream under data.path]")] = None,
    max_samples: Annotated[int, typer.Option("--max-samples", "-n", min=1, help="Rows to score.")] = 32,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Compare an adapter's answer loss with its base model's, on the rows of one file. Prints JSON."""
    from mindxtrain_assets.cli.generations import resolve
    from mindxtrain_assets.data.sources import newest_dream

    recipe = resolve(config, overrides)
    checkpoint = _find(recipe, checkpoint)
    if not (checkpoint / "adapter_config.json").is_file():
        raise InputError(f"{checkpoint} holds no adapter_config.json. Give a LoRA checkpoint with --checkpoint.")
    jsonl, is_default = jsonl or newest_dream(recipe.data), jsonl is None
    if jsonl is None or not jsonl.is_file():
        raise MindxtrainError(f"{jsonl or 'A dream file under data.path'} was not found. Pass --jsonl FILE.", 2)

    from mindxtrain_assets.pipeline.hub import Hub
    from mindxtrain_assets.pipeline.pins import trained_by
    from mindxtrain_assets.stages.eval_report.spot_check import spot_check

    base = Hub().folder_for_adapter(recipe.model, checkpoint)
    print_json(spot_check(recipe, base, checkpoint, trained_by(checkpoint), jsonl, max_samples, is_default, say))
