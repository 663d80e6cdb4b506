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
        self.rows = list(accumulate(len({sequence.row_id for sequence in step}) for step in steps))
        # Steps differ in how much they share, so the time left is reckoned in tree tokens.
        self.work = list(accumulate(len(build_tree(step).tokens) for step in steps))
        self.curve: list[dict[str, float]] = []
        self.start = self.seconds = 0.0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.start = time.perf_counter()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.seconds = time.perf_counter() - self.start
        control.should_log |= state.global_step == len(self.work)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" not in logs:
            return
        step = state.global_step
        self.curve.append({"step": step, "loss": logs["loss"], "lr": logs["learning_rate"]})
        left = self.seconds * (self.work[-1] / self.work[step - 1] - 1)
        self.log(
            f"step {step}/{len(self.work)}  loss {logs['loss']:.4f}  "
            f"{self.rows[step - 1] / self.seconds:.1f} rows/s  {duration(left)} left"
        )
