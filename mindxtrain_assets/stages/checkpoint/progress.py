"""Reports steps with the time left, and keeps the loss curve."""

import math
import time
from itertools import accumulate
from typing import Any

from transformers import TrainerCallback

from mindxtrain_assets.model.encoding.tree import Sequence, build_tree
from mindxtrain_assets.pipeline.job import Job

# TRL's names for what a method tries to raise, and ours.
_OBJECTIVES = {"reward": "reward", "rewards/margins": "margin"}


class ProgressCallback(TrainerCallback):
    def __init__(self, steps: list[list[Sequence]], job: Job) -> None:
        self.job = job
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
            self.job.log(f"resuming after step {self.first}")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.seconds, self.step = time.perf_counter() - self.start, state.global_step
        control.should_log |= self.step == state.max_steps

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" not in logs:
            return
        done, point = self.work[self.step] - self.work[self.first], _point(logs | {"step": self.step})
        more = {
            "total_steps": state.max_steps,
            "rows_per_s": self.rows_per_second,
            "tokens_per_s": done / self.seconds,
            "seconds_left": self.seconds * (self.work[-1] - self.work[self.step]) / done,
            "grad_norm": logs.get("grad_norm"),
        }
        self.job.report(point | {name: value for name, value in more.items() if _is_number(value)})


def _is_number(value: Any) -> bool:
    return value is not None and math.isfinite(value)


def _point(logs: dict[str, Any]) -> dict[str, Any]:
    objectives = {ours: logs[theirs] for theirs, ours in _OBJECTIVES.items() if _is_number(logs.get(theirs))}
    return {"step": logs["step"], "loss": logs["loss"], "lr": logs["learning_rate"]} | objectives


def loss_curve(state: Any) -> list[dict[str, float]]:
    """The curve in the trainer's history, which resuming restores. Reward and margin are the first rank's."""
    return [_point(logs) for logs in state.log_history if "loss" in logs]
