"""`train.report_to`: sends each step's figures to TensorBoard, MLflow or W&B. Nothing else of the run is sent."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.extras import require

Send = Callable[[int, Mapping[str, float]], None]


def check_tracker(name: str) -> None:
    require("tracking", f"train.report_to: {name}")
    if name == "mlflow" and not os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError("train.report_to: mlflow needs its server. Set MLFLOW_TRACKING_URI.")
    if name == "wandb" and not (os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_MODE") == "offline"):
        raise InputError("train.report_to: wandb needs an account. Set WANDB_API_KEY, or WANDB_MODE=offline.")


@contextmanager
def _tensorboard(home: Path, project: str, generation: str) -> Iterator[Send]:
    from tensorboard.summary import Writer

    writer = Writer(str(home / "tensorboard" / generation))

    def send(step: int, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            writer.add_scalar(f"train/{name}", value, step)
        writer.flush()

    try:
        yield send
    finally:
        writer.close()


@contextmanager
def _mlflow(home: Path, project: str, generation: str) -> Iterator[Send]:
    # Its own retries would hold training up for minutes.
    quiet = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    }
    os.environ.update(quiet | dict(os.environ))
    from mlflow import MlflowClient
    from mlflow.entities import Metric

    client, name = MlflowClient(), os.environ.get("MLFLOW_EXPERIMENT_NAME") or project
    experiment = getattr(client.get_experiment_by_name(name), "experiment_id", None) or client.create_experiment(name)
    run, status = client.create_run(experiment, run_name=generation).info.run_id, "FAILED"

    def send(step: int, figures: Mapping[str, float]) -> None:
        client.log_batch(run, [Metric(key, value, int(time.time() * 1000), step) for key, value in figures.items()])

    try:
        yield send
        status = "FINISHED"
    finally:
        client.set_terminated(run, status)


@contextmanager
def _wandb(home: Path, project: str, generation: str) -> Iterator[Send]:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    # By default it uploads the console, which may quote rows, and the command line, code and machine.
    unsent = {"disable_git": True, "disable_code": True, "x_disable_meta": True, "x_disable_stats": True}
    settings = wandb.Settings(console="off", silent=True, x_save_requirements=False, **unsent)
    with wandb.init(
        project=os.environ.get("WANDB_PROJECT") or project, name=generation, dir=home, settings=settings
    ) as run:
        yield lambda step, figures: run.log({f"train/{name}": value for name, value in figures.items()}, step)


TRACKERS = {"tensorboard": _tensorboard, "mlflow": _mlflow, "wandb": _wandb}
