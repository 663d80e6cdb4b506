"""One rank's training, from the shards to the checkpoint folder."""

from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.user_code import resolve
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.shards import INDEX, read_shards
from mindxtrain_assets.model.encoding.tokenizers import template_in
from mindxtrain_assets.model.encoding.tool_template import has_prelude
from mindxtrain_assets.model.engine.plan import Execution, read_execution
from mindxtrain_assets.model.engine.rocm import select_libraries
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.ancestry import read_parent
from mindxtrain_assets.provenance.artifacts import AUTOTUNE_PLAN, LEARNED, PACKED_SHARDS, PARENT
from mindxtrain_assets.stages.checkpoint import weights
from mindxtrain_assets.stages.checkpoint.fetch import Start
from mindxtrain_assets.stages.checkpoint.process_group import ProcessGroup, join, local, shard
from mindxtrain_assets.stages.checkpoint.progress import ProgressCallback, loss_curve
from mindxtrain_assets.stages.checkpoint.resume import ResumeCallback
from mindxtrain_assets.stages.checkpoint.setup import Setup
from mindxtrain_assets.stages.checkpoint.trainer_mixin import trained


def _encoder_to_save(job: Job[Start], has_tools: bool) -> ChatEncoder:
    """A fresh one, as TRL changes the tokenizer. Its template renders tools if these rows or a parent's had any."""
    encoder, parent = ChatEncoder(job.model_dir, job.recipe.model.trust_remote_code), job.external.parent_checkpoint
    if has_tools or (parent and has_prelude(template_in(parent))):
        encoder.add_tools()
    return encoder


def train(job: Job[Start], execution: Execution, group: ProcessGroup) -> Outcome:
    recipe, method, parent = job.recipe, job.recipe.train.method, read_parent(job.input(PARENT))
    encoder = ChatEncoder(job.model_dir, recipe.model.trust_remote_code)
    select_libraries(execution)
    model = weights.starting_model(job, execution)
    reference, sequences = weights.reference_model(job, execution, group), list(read_shards(job.input(PACKED_SHARDS)))
    lr_scale = recipe.incremental.lr_scale if parent.origin else 1.0
    index = read_json(job.input(PACKED_SHARDS) / INDEX)
    recent = frozenset(index.get("recent_row_ids", ()))
    setup = Setup(recipe, execution, group, model, reference, encoder, sequences, lr_scale, job.scratch, recent)
    trainer = resolve(method.trainer)(setup)
    steps, every_steps = trainer.steps, trainer.steps_between_saves
    trainer.add_callback(resume := ResumeCallback(job.resume, recipe.train.save_seconds, group, every_steps))
    trainer.add_callback(progress := ProgressCallback(steps, job))
    if execution.sharding != "none":  # Only now, because TRL adds a frozen copy of an adapter.
        shard(model, group, execution, widen=not method.trained_adapter)
    before = weights.watched(model)
    trainer.train(resume_from_checkpoint=resume.latest())

    summary = {
        "imported": False,
        "method": method.kind,
        "engine": f"trl.{type(trainer).__bases__[-1].__name__}",
        "backend_asked_for": recipe.train.backend,
        "optimizer": type(getattr(trainer.optimizer, "optimizer", trainer.optimizer)).__name__,
        "steps": len(steps),
        "resumed_after_step": progress.first,
        "rows_per_second": progress.rows_per_second,
        "training_seconds": progress.seconds,
        "trainable_parameters": sum(parameter.numel() for parameter in trained(model).values()),
        "of_those_on_the_first_rank": sum(local(parameter).numel() for parameter in trained(model).values()),
        "update_norm": weights.update_norm(model, before, group),
        "execution": execution.model_dump(),
        "curve": loss_curve(trainer.state),
    }
    weights.save(model, _encoder_to_save(job, index.get("has_tools", False)), job, execution, group)
    if group.rank == 0:
        row_ids = (sequence.row_id for step in steps for sequence in step)
        learned = parent.learned.followed_by(row_ids, index["prompt_ids"])
        write_json(job.staging / LEARNED, learned.model_dump(mode="json"))
    group.wait()
    notes = weights.notes_on_shape(job)
    if recipe.train.kl_to_base and execution.attention_path == "isolated":
        notes.append("train.kl_to_base: no effect without prefix trees.")
    return Outcome(summary, notes)


def as_a_rank(job: Job[Start]) -> Outcome:
    planned = read_execution(job.input(AUTOTUNE_PLAN))
    group = join(planned.device == "cpu")
    own = {"device": group.device, "threads": max(1, planned.threads // group.size)}
    return train(job, planned.model_copy(update=own), group)
