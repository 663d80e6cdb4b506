"""Finds, before any training, what would stop a later stage of this run."""

from pathlib import Path

from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.core.hashing import digest_files
from mindxtrain_assets.core.text import some
from mindxtrain_assets.data.gather import check_source
from mindxtrain_assets.graph.step import Step
from mindxtrain_assets.metrics.harness import load_tasks
from mindxtrain_assets.metrics.mei.profiles import tiers_to_measure
from mindxtrain_assets.provenance.base_model import BaseModelPin
from mindxtrain_assets.provenance.signing.keys import signer
from mindxtrain_assets.provenance.signing.tombstones import kept_for
from mindxtrain_assets.recipe.applicability import refuse_unsupported
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.resources.cluster.api import Api
from mindxtrain_assets.resources.cluster.pods import check_shared, planned_pods
from mindxtrain_assets.resources.cluster.settings import Cluster
from mindxtrain_assets.stages.gate.sets import general_text
from mindxtrain_assets.stages.quantized_model.schemes import check_quantizable
from mindxtrain_assets.stages.readiness import check_evaluates_here, check_rewards, check_trains_here


def check_recipe(recipe: Recipe, step: Step, cluster: Cluster | None) -> None:
    refuse_unsupported(recipe)
    if step.will_make("checkpoint") or step.will_make("eval_report"):
        check_rewards(recipe)
    if cluster and step.will_make("autotune_plan"):
        check_shared(cluster, recipe, step.run.home)
        Api(cluster, step.log).create(planned_pods(cluster, recipe, step.run.home)[0], dry_run="All")
    if not cluster and step.will_make("checkpoint") and not recipe.train.import_checkpoint:
        check_trains_here(recipe)
    if not cluster and step.will_make("eval_report"):
        check_evaluates_here(recipe)
    if step.will_make("dream_snapshot"):
        check_source(recipe.data)
    if step.will_make("eval_report") and recipe.eval.harness.tasks:
        load_tasks(recipe.eval.harness)
    if step.will_make("manifest"):
        signer(step.run.home)
    if step.will_make("gate"):
        general_text(recipe.eval.regression)


def _refuse_tainted_weights(recipe: Recipe, pin: BaseModelPin, home: Path) -> None:
    if not (kept := kept_for(home)).weights:
        return
    imported = digest_files(Path(folder)) if (folder := recipe.train.import_checkpoint) else {}
    for key, files in {"model.name": pin.files, "train.import_checkpoint": imported}.items():
        if rows := kept.taint_of(set(files.values())):
            raise GateError(f"{key}: these weights learned the forgotten row {some(rows)}. Start from a clean model.")


def check_model(recipe: Recipe, pin: BaseModelPin, step: Step, cluster: Cluster | None) -> None:
    if step.will_make("checkpoint"):
        _refuse_tainted_weights(recipe, pin, step.run.home)
    if step.will_make("mei_score"):
        tiers_to_measure(recipe.mei, pin.context_tokens)
    if step.will_make("quantized_model") and recipe.quantize.active:
        check_quantizable(pin.model_type, here=not cluster)
