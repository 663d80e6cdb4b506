"""Where the figures of training steps go."""

import pytest

from mindxtrain_assets.pipeline.progress import steps_so_far
from mindxtrain_assets.resources.instance import open_instance
from tests.services import service
from tests.support import sets


def test_a_step_is_one_event_with_the_time_that_the_whole_generation_has_left(history):
    with open_instance(history.home) as instance:
        runs = [run for run in instance.get_runs() if run.job_name == "generation"]
        said = [entry.message or entry.user_message for entry in instance.all_logs(runs[0].run_id)]
    steps = steps_so_far(history.home, "two")
    assert len(steps) == steps[-1]["total_steps"] == sum("step" in line and "rows/s" in line for line in said)
    assert steps[-1]["seconds_left"] == 0 < steps[-1]["seconds_after"]


@pytest.mark.slow
def test_the_loss_reaches_each_tracker_and_one_that_fails_ends_no_training(fleet, monkeypatch):
    """TensorBoard's reader and W&B's offline mode are real. MLflow's client talks to a stand-in for its REST API."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def mlflow(request):
        if request.path.endswith("log-batch") and len(server.requests) > 5:
            return 403, {"error_code": "PERMISSION_DENIED", "message": "No."}
        run = {"info": {"run_id": "a" * 32, "experiment_id": "1", "artifact_uri": "x"}}
        return 200, {"experiment": {"experiment_id": "1", "name": "tests"}, "run": run}

    changes = sets(
        train__report_to="[tensorboard, mlflow, wandb]", train__schedule__epochs=1, incremental__start="base"
    )
    assert "MLFLOW_TRACKING_URI" in fleet.make("tracked", *changes).err
    with service(mlflow) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url), monkeypatch.setenv("WANDB_MODE", "offline")
        result = fleet.make("tracked", "--until", "checkpoint", *changes)
    assert result.code == 0 and result.err.count("gets no more figures") == 1, result.err
    losses = [step["loss"] for step in steps_so_far(fleet.home, "tracked")]
    board = EventAccumulator(str(fleet.home / "tensorboard" / "tracked"), {"tensors": 0}).Reload()
    assert [event.step for event in board.Tensors("train/loss")] == list(range(1, len(losses) + 1))
    sent = [
        m["value"]
        for r in server.requests
        if r.path.endswith("log-batch")
        for m in r.json["metrics"]
        if m["key"] == "loss"
    ]
    assert sent and sent == pytest.approx(losses[: len(sent)])
    logged = next(fleet.home.glob("wandb/offline-*/*.wandb")).read_bytes()
    assert b"train/loss" in logged and b"recipe.yaml" not in logged
