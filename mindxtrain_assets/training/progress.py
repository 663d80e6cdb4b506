"""Reports steps with the time left, and keeps the loss curve."""

import time
from itertools import accumulate
from typing import Any

from transformers import TrainerCallback

from mindxtrain_assets.core.text import duration
from mindxtrain_assets.lineage.job import Log
from mindxtrain_assets.packing.tree import Sequence, build_tree


class Progress(TrainerCallback):
    def __init__(self, steps: list[list[Sequence]], log: Log) -> None:
        self.log = log
        self.rows = [0, *accumulate(len({sequence.row_id for sequence in step}) for step in steps)]
        # Steps differ in how much they share, so the time left is reckoned in tree tokens.
        self.work = [0, *accumulate(len(build_tree(step).tokens) for step in steps)]
        self.start = self.seconds = 0.0
        self.first = self.step = 0

    @property
    def rows_per_second(self) -> float:
        return (self.rows[self.step] - self.rows[self.first]) / self.seconds

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.start, self.first = time.perf_counter(), state.global_step
        if self.first:
            self.log(f"resuming after step {self.first}")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.seconds, self.step = time.perf_counter() - self.start, state.global_step
        control.should_log |= self.step == state.max_steps

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" not in logs:
            return
        left = self.seconds * (self.work[-1] - self.work[self.step]) / (self.work[self.step] - self.work[self.first])
        self.log(
            f"step {self.step}/{state.max_steps}  loss {logs['loss']:.4f}  "
            f"{self.rows_per_second:.1f} rows/s  {duration(left)} left"
        )


def loss_curve(state: Any) -> list[dict[str, float]]:
    """From the trainer's own history, which a resumed training restores."""
    logged = (point for point in state.log_history if "loss" in point)
    return [{"step": point["step"], "loss": point["loss"], "lr": point["learning_rate"]} for point in logged]
