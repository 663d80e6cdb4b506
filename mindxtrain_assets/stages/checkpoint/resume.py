"""Saves the trainer's state now and then, so that an interrupted training goes on from there."""

import shutil
import time
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from mindxtrain_assets.core.files import sync, sync_tree
from mindxtrain_assets.stages.checkpoint.process_group import ProcessGroup

SAVING_SHARE = 0.05
"""The most of a training's time that saves may take. A whole model with its optimizer is hundreds of GB."""


class ResumeCallback(TrainerCallback):
    """Saves what a training resumes from. Each rank writes its part, and only a whole save is moved to `folder`."""

    def __init__(self, folder: Path, every_seconds: float, group: ProcessGroup, every_steps: int = 1) -> None:
        """A save falls on a multiple of `every_steps`."""
        self.folder, self.group = folder, group
        self.every_seconds, self.every_steps = every_seconds, every_steps
        self.last_time = self.save_began = time.monotonic()
        self.last_cost = 0.0

    @property
    def interval(self) -> float:
        return self.every_seconds and max(self.every_seconds, self.last_cost / SAVING_SHARE)

    def _whole(self) -> list[Path]:
        return sorted(self.folder.glob("step-*"))

    def latest(self) -> str | None:
        return next((str(save / f"rank-{self.group.rank}") for save in reversed(self._whole())), None)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.save_began = time.monotonic()
        is_due = self.group.any(self.save_began - self.last_time >= self.interval)
        control.should_save = (
            is_due and state.global_step < state.max_steps and not state.global_step % self.every_steps
        )

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        own, name = Path(args.output_dir), f"step-{state.global_step:09}"
        gathering = own.with_name(name)
        gathering.mkdir(exist_ok=True)
        sync_tree((own / f"checkpoint-{state.global_step}").rename(gathering / own.name))
        self.group.wait()
        if self.group.rank == 0:
            older = self._whole()
            self.folder.mkdir(parents=True, exist_ok=True)
            sync(gathering.rename(self.folder / name))
            sync(self.folder)
            for path in older:
                shutil.rmtree(path)
        self.last_time = time.monotonic()
        self.last_cost = self.last_time - self.save_began
