"""The `checkpoint` stage: an adapter or a whole model, trained on the packed shards as the plan says."""

import shutil

from mindxtrain_assets.core.files import write_json
from mindxtrain_assets.model.engine.plan import read_execution
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.ancestry import Learned
from mindxtrain_assets.provenance.artifacts import AUTOTUNE_PLAN, LEARNED
from mindxtrain_assets.stages.checkpoint.fetch import Start
from mindxtrain_assets.stages.checkpoint.throttle import throttled
from mindxtrain_assets.stages.checkpoint.torchrun import train_together


def run(job: Job[Start]) -> Outcome:
    train = job.recipe.train
    if train.import_checkpoint:
        shutil.copytree(train.import_checkpoint, job.output, copy_function=shutil.copyfile)
        write_json(job.staging / LEARNED, Learned(is_known=False).model_dump(mode="json"))
        note = "The checkpoint was imported. Its rows are unknown, and it may have seen the hold-out."
        return Outcome({"imported": True}, [note])

    execution = read_execution(job.input(AUTOTUNE_PLAN))
    with throttled(train.cpu_throttle, execution.threads) as notes:
        if execution.processes > 1:
            trained = train_together(job, execution.processes)
        else:
            from mindxtrain_assets.stages.checkpoint import session
            from mindxtrain_assets.stages.checkpoint.process_group import ProcessGroup

            trained = session.train(job, execution, ProcessGroup(device=execution.device))
    return Outcome(trained.summary, [*notes, *trained.notes])
