"""A stage can read only what it declared, and only so many train at once."""

import threading
from dataclasses import replace

import pytest

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.pipeline.executor import TrainingSlots
from mindxtrain_assets.pipeline.job import job_for
from mindxtrain_assets.provenance.artifacts import CHECKPOINT, DREAM_CORPUS
from mindxtrain_assets.provenance.record import CacheKey
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.recipe.types import UndeclaredKey
from mindxtrain_assets.resources.instance import open_instance, slots_of
from mindxtrain_assets.stages.catalog import STAGES
from tests.forked import Forked
from tests.support import sets


@pytest.fixture
def job(recipe_file, tmp_path):
    stage = replace(STAGES["curation"], inputs=(DREAM_CORPUS,), settings=("data.seq_len", "train.optimizer"))
    key = CacheKey(asset=stage.name, stage_version=1, settings={}, inputs={}, external_digests={})
    return job_for(stage, key, load_recipe(recipe_file), tmp_path / "run", tmp_path / "work", tmp_path / "cache", print)


def test_a_stage_reads_the_keys_that_it_declared_and_no_other(job):
    assert (job.recipe.data.seq_len, job.recipe.train.optimizer.lr) == (512, 0.01)
    with pytest.raises(UndeclaredKey, match=r"data\.max_samples"):
        _ = job.recipe.data.max_samples
    with pytest.raises(UndeclaredKey, match="eval"):
        _ = job.recipe.eval.holdout.max_prompts


def test_a_stage_reads_the_inputs_that_it_declared_and_no_other(job, tmp_path):
    assert job.input(DREAM_CORPUS) == tmp_path / "run" / "corpus"
    with pytest.raises(StageError, match=r"reads checkpoint\. Add that to the stage's inputs"):
        job.input(CHECKPOINT)
    with pytest.raises(StageError, match="uses_model"):
        _ = job.model_dir


def test_the_limit_on_training_is_the_one_in_dagster_yaml(tmp_path):
    open_instance(tmp_path).dispose()
    assert slots_of(tmp_path).count == 1
    settings = tmp_path / "dagster" / "dagster.yaml"
    settings.write_text(settings.read_text().replace("limit: 1", "limit: 2"))
    slots, waits, trains = slots_of(tmp_path), threading.Event(), threading.Semaphore(0)
    done = threading.Event()

    def train():
        with slots.one(lambda _: waits.set()):
            trains.release()
            done.wait(30)

    for _ in range(3):
        threading.Thread(target=train, daemon=True).start()
    assert waits.wait(30) and [trains.acquire(timeout=wait) for wait in (30, 30, 0.1)] == [True, True, False]
    done.set()
    assert trains.acquire(timeout=30)


@pytest.mark.slow
def test_a_command_waits_while_another_process_trains(cli, recipe_file, first):
    command = ("run", recipe_file, "--name", "waiting", "--until", "checkpoint", *sets(train__optimizer__lr=0.0123))
    with TrainingSlots(cli.home, 1).one(print):
        process = Forked(cli, *command)
        assert process.says("waiting for another generation, as 1 may train at once")
        assert not (cli.run_folder("waiting") / "checkpoint").exists()
    assert process.finish()[0] == 0 and (cli.run_folder("waiting") / "checkpoint").exists()
