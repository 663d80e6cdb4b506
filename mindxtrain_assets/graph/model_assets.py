"""The assets that work with the model, from tokenizing to scoring."""

from collections.abc import Callable
from dataclasses import replace

from dagster import AssetExecutionContext, AssetsDefinition, MaterializeResult, asset

from mindxtrain_assets.graph import outside
from mindxtrain_assets.graph.checks import check_specs
from mindxtrain_assets.graph.partitions import generations
from mindxtrain_assets.graph.step import step
from mindxtrain_assets.graph.template_date import date_input
from mindxtrain_assets.pipeline.hub import HubResource
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.parentage import parent_checkpoint
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.stages import STAGES
from mindxtrain_assets.pipeline.store import StoreResource
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.registry.decisions import add_to_history
from mindxtrain_assets.resources.executor import ExecutorResource
from mindxtrain_assets.stages.eval_report.contamination import trained_tasks


def _model_asset(
    name: str,
    group: str,
    kind: str,
    deps: list[str],
    description: str,
    beyond: Callable[[Recipe, ExecutorResource], dict[str, str]] = lambda *_: {},
    afterwards: Callable[[RunFolder], None] = lambda _: None,
) -> AssetsDefinition:
    """`deps` are the edges worth drawing. The stage's other inputs lie upstream of them."""

    @asset(
        name=name,
        deps=deps,
        description=description,
        partitions_def=generations,
        group_name=group,
        kinds={kind},
        code_version=str(STAGES[name].version),
        check_specs=check_specs(name),
    )
    def definition(
        context: AssetExecutionContext, store: StoreResource, executor: ExecutorResource, hub: HubResource
    ) -> MaterializeResult:
        def build(job: Job) -> Outcome:
            job.given["model_dir"] = str(hub.locate(job.recipe.model, read_pin(job.input("base_model"))))
            if "parent" in job.cause.inputs:
                job.given["parent_checkpoint"] = parent_checkpoint(store.generation(context.partition_key))
            if name == "eval_report":
                job.given["tasks_withheld"] = trained_tasks(current.run, job.recipe.eval.harness)
            return executor.run(replace(job, report=current.report), context)

        with step(context, store, name) as current:
            recipe = current.run.recipe()
            inputs = beyond(recipe, executor) | date_input(current.run, name, recipe, hub)
            made = current.materialize(recipe, build, outside=inputs)
            afterwards(current.run)
            return current.result(made)

    return definition


model_assets = [
    _model_asset(
        "packed_shards", "training", "huggingface", ["dream_corpus", "base_model"],
        "The training rows as tokenized prefix trees, so that a shared prompt is computed once.",
    ),
    _model_asset(
        "autotune_plan", "training", "pytorch", ["packed_shards"],
        "The dtype, attention path, pack size and threads that a probe found fastest on this machine.",
        beyond=outside.for_plan,
    ),
    _model_asset(
        "checkpoint", "training", "pytorch", ["packed_shards", "autotune_plan"],
        "A PEFT adapter or a whole model, trained by TRL on the packed shards.",
        beyond=outside.for_checkpoint,
    ),
    _model_asset(
        "quantized_model", "results", "pytorch", ["checkpoint"],
        "The merged model in FP8 or MXFP4 from AMD Quark, with its loss after reloading.",
    ),
    _model_asset(
        "eval_report", "results", "pytorch", ["checkpoint", "quantized_model"],
        "Base model, new model and a nearest-row lookup on held-out prompts, and the recipe's lm-eval tasks.",
        beyond=outside.for_evaluation,
    ),
    _model_asset(
        "mei_score", "results", "pytorch", ["eval_report"],
        "The mindX Efficiency Index, from quality and from speed and memory measured on this machine.",
        afterwards=add_to_history,
    ),
]  # fmt: skip
