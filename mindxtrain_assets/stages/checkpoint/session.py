"""One rank's training, from the shards to the checkpoint folder."""

from itertools import chain
from typing import Any

from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.shards import INDEX, read_shards
from mindxtrain_assets.model.encoding.steps import plan_steps
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.plan import Execution, read_execution
from mindxtrain_assets.model.engine.rocm import select_libraries
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.ancestry import Learned, read_parent
from mindxtrain_assets.provenance.artifacts import AUTOTUNE_PLAN, LEARNED, PACKED_SHARDS, PARENT
from mindxtrain_assets.recipe.methods import Preference, Sampled, adapter_of
from mindxtrain_assets.stages.checkpoint import weights
from mindxtrain_assets.stages.checkpoint.arguments import Setup
from mindxtrain_assets.stages.checkpoint.common import trained
from mindxtrain_assets.stages.checkpoint.examples import by_row, in_steps
from mindxtrain_assets.stages.checkpoint.fetch import Start
from mindxtrain_assets.stages.checkpoint.progress import Progress, loss_curve
from mindxtrain_assets.stages.checkpoint.resume import Saves
from mindxtrain_assets.stages.checkpoint.team import Team, join, local, shard


def _trainer(job: Job[Start], setup: Setup, model: Any, encoder: ChatEncoder) -> tuple[Any, list[list[Sequence]]]:
    """With the sequences of each optimizer step."""
    train, team = job.recipe.train, setup.team
    method, sequences = train.method, list(read_shards(job.input(PACKED_SHARDS)))
    per_step, order = train.batch.rows_per_step * team.size, (train.schedule.epochs, job.recipe.meta.seed)
    reference = weights.reference_model(job, setup.execution, team)
    if isinstance(method, Preference):
        from mindxtrain_assets.stages.checkpoint import preference

        steps = in_steps(preference.examples_of(method, sequences), per_step, *order)
        trainer = preference.make_trainer(setup, model, reference, encoder.tokenizer, steps)
        return trainer, [list(chain(*step)) for step in steps]
    if isinstance(method, Sampled):
        from mindxtrain_assets.stages.checkpoint import sampled

        steps = in_steps(by_row(sequences), per_step // method.num_generations, *order)
        trainer = sampled.make_trainer(setup, model, reference, encoder, steps)
        return trainer, [list(chain(*step)) for step in steps for _ in range(method.updates_per_sample)]
    from mindxtrain_assets.stages.checkpoint.trainer import TreeTrainer

    planned = plan_steps(sequences, per_step, *order)
    return TreeTrainer(setup, model, encoder.tokenizer, planned), planned


def train(job: Job[Start], execution: Execution, team: Team) -> Outcome:
    recipe, method, parent = job.recipe, job.recipe.train.method, read_parent(job.input(PARENT))
    encoder = ChatEncoder(job.model_dir, recipe.model.trust_remote_code)
    select_libraries(execution)
    model = weights.starting_model(job, execution)
    every_steps = method.updates_per_sample if isinstance(method, Sampled) else 1
    saves = Saves(job.resume, recipe.train.save_seconds, team, every_steps)
    setup = Setup(recipe, execution, team, recipe.incremental.lr_scale if parent.origin else 1.0, job.scratch, [saves])
    trainer, steps = _trainer(job, setup, model, encoder)
    trainer.add_callback(progress := Progress(steps, job))
    if execution.sharding != "none":  # Only now, because TRL adds a frozen copy of an adapter.
        shard(model, team, execution, widen=not adapter_of(method))
    before = weights.watched(model)
    trainer.train(resume_from_checkpoint=saves.latest())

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
        "update_norm": weights.update_norm(model, before, team),
        "execution": execution.model_dump(),
        "curve": loss_curve(trainer.state),
    }
    weights.save(model, ChatEncoder(job.model_dir, recipe.model.trust_remote_code), job, execution, team)
    if team.rank == 0:
        prompt_ids = read_json(job.input(PACKED_SHARDS) / INDEX)["prompt_ids"]
        learned = Learned(
            trained=tuple(sorted({sequence.row_id for step in steps for sequence in step})),
            inherited=parent.learned.inherited,
            prompt_ids=tuple(sorted({*parent.learned.prompt_ids, *prompt_ids})),
        )
        write_json(job.staging / LEARNED, learned.model_dump(mode="json"))
    team.wait()
    return Outcome(summary, weights.notes_on_shape(job))


def as_a_rank(job: Job[Start]) -> Outcome:
    planned = read_execution(job.input(AUTOTUNE_PLAN))
    team = join(planned.device == "cpu")
    own = {"device": team.device, "threads": max(1, planned.threads // team.size)}
    return train(job, planned.model_copy(update=own), team)
