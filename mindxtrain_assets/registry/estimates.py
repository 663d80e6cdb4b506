"""How long the stages after training take."""

from contextlib import suppress
from pathlib import Path

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.stages.gate.verdicts import last_verdict

_LOOKED_BACK = 5


def _is_alike(run: RunFolder, recipe: Recipe) -> bool:
    theirs, evaluated = run.recipe(), run.require("eval_report")
    same = all(getattr(theirs, key) == getattr(recipe, key) for key in ("model", "eval", "quantize", "mei", "gate"))
    return same and evaluated.machine.traits == this_machine().traits


def by_a_forerunner(home: Path, recipe: Recipe) -> tuple[str, dict[str, float]] | None:
    """The newest generation that did the same on this machine, and its seconds by stage."""
    for run in generations_in(home)[: -_LOOKED_BACK - 1 : -1]:
        with suppress(MindxtrainError):
            if (verdict := last_verdict(run)) and _is_alike(run, recipe):
                stages = ("quantized_model", "eval_report", "mei_score")
                return run.name, {name: run.records()[name].seconds for name in stages} | {"gate": verdict.seconds}
    return None


def by_training_speed(recipe: Recipe, tokens_per_row: float, tokens_per_s: float, prompts: int) -> dict[str, float]:
    """Each stage as so many trained tokens. The factors were fitted to `benchmarks.whole_run`; lm-eval is left out."""
    evaluated, judged = (
        min(prompts, most or prompts) for most in (recipe.eval.holdout.max_prompts, recipe.gate.max_prompts)
    )
    tokens = {
        "quantized_model": 6400 if recipe.quantize.enabled else 0,
        "eval_report": 1.8 * tokens_per_row * evaluated,
        "mei_score": 4000,
        "gate": 2500 + 0.9 * tokens_per_row * judged,
    }
    return {name: count / tokens_per_s for name, count in tokens.items()}
