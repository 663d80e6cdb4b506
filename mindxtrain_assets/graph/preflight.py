"""Finds, before any training, what would stop a later stage of this run."""

from mindxtrain_assets.evaluation.harness import load_tasks
from mindxtrain_assets.gate.papers import general_text
from mindxtrain_assets.graph.step import Step
from mindxtrain_assets.lineage.roots import BaseModelPin
from mindxtrain_assets.mei.profiles import tiers_to_measure
from mindxtrain_assets.quantization.schemes import check_quantizable
from mindxtrain_assets.recipe.applicability import refuse_unsupported
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.resources.data_sources import check_source
from mindxtrain_assets.signing.keys import signer


def check_recipe(recipe: Recipe, step: Step) -> None:
    refuse_unsupported(recipe)
    if step.will_make("dream_snapshot"):
        check_source(recipe.data)
    if step.will_make("eval_report") and recipe.eval.harness.tasks:
        load_tasks(recipe.eval.harness)
    if step.will_make("manifest"):
        signer(step.run.home)
    if step.will_make("gate"):
        general_text(recipe.eval.regression)


def check_model(recipe: Recipe, pin: BaseModelPin, step: Step) -> None:
    if step.will_make("mei_score"):
        tiers_to_measure(recipe.mei, pin.context_tokens)
    if step.will_make("quantized_model") and recipe.quantize.active:
        check_quantizable(pin.model_type)
