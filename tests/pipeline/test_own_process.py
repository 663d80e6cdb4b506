import pytest

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.pipeline import executor
from mindxtrain_assets.pipeline.job import job_for
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.stage import Placement, Stage
from mindxtrain_assets.provenance.artifacts import CHECKPOINT
from mindxtrain_assets.provenance.record import CacheKey
from mindxtrain_assets.recipe.load import load_recipe

STAGE = Stage(output=CHECKPOINT, description="", run="tests.pipeline.on_a_gpu:run", placement=Placement.ONE_GPU)


@pytest.fixture
def run_with(tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "device_for", lambda *_: "cuda:0")

    def run(env):
        key = CacheKey(asset=STAGE.name, stage_version=1, settings={}, inputs={}, external_digests={})
        folder, recipe = RunFolder(tmp_path, "one"), load_recipe("quickstart", {"train.env": env})
        with folder.workspace() as work:
            job = job_for(STAGE, key, recipe, folder.path, work, tmp_path, print)
            return executor.Executor(executor.TrainingSlots(tmp_path, 1)).run(STAGE, job, folder)

    return run


def test_a_gpu_s_runtime_starts_with_the_recipe_s_variables(run_with):
    assert "HIP_FORCE_DEV_KERNARG=0" in run_with({"HIP_FORCE_DEV_KERNARG": "0"}).summary["at_its_start"]


def test_the_log_of_a_crash_stays_in_the_generation_without_secrets(run_with, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hush-hush-hush")
    with pytest.raises(StageError, match="a kernel's last words"):
        run_with({"CRASH": "1"})
    kept = (tmp_path / "runs" / "one" / "logs" / "checkpoint-stage.log").read_text()
    assert "last words" in kept and "hush" not in kept
