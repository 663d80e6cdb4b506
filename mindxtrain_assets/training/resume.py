"""Saves the trainer's state now and then, so that an interrupted training goes on from there."""

import shutil
import time
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from mindxtrain_assets.core.files import sync, sync_tree


class Saves(TrainerCallback):
    """Trainer writes a save in place. Only one that is whole is moved to `folder`."""

    def __init__(self, folder: Path, every_seconds: float) -> None:
        self.folder = folder
        self.every_seconds = every_seconds
        self.last_time = time.monotonic()

    def _whole(self) -> list[Path]:
        return sorted(self.folder.glob("step-*"))

    def latest(self) -> str | None:
        return next(map(str, reversed(self._whole())), None)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_due = time.monotonic() - self.last_time >= self.every_seconds
        control.should_save = is_due and state.global_step < state.max_steps

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        written, older = Path(args.output_dir, f"checkpoint-{state.global_step}"), self._whole()
        sync_tree(written)
        self.folder.mkdir(parents=True, exist_ok=True)
        written.rename(self.folder / f"step-{state.global_step:09}")
        sync(self.folder)
        for path in older:
            shutil.rmtree(path)
        self.last_time = time.monotonic()
