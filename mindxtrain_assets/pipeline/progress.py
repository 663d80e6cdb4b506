"""The figures of a training step: as a line of text, and as a file from which the live curve is drawn."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mindxtrain_assets.core.text import duration

Figures = Mapping[str, float]


def step_line(figures: Figures, seconds_after: float = 0) -> str:
    """`seconds_after` is what the stages after training are expected to take."""
    scores = "".join(f"{name} {figures[name]:.4f}  " for name in ("loss", "reward", "margin") if name in figures)
    left = f"{duration(figures['seconds_left'] + seconds_after)} left"
    left = f"about {left}, of which training takes {duration(figures['seconds_left'])}" if seconds_after else left
    return (
        f"step {figures['step']:.0f}/{figures['total_steps']:.0f}  {scores}{figures['rows_per_s']:.2f} rows/s  {left}"
    )


def progress_path(home: Path, generation: str) -> Path:
    return home / "cache" / "progress" / f"{generation}.jsonl"


def steps_so_far(home: Path, generation: str) -> list[Figures]:
    """A training that resumed or began again repeats steps, and the later ones count."""
    steps: list[Figures] = []
    with suppress(OSError, ValueError):  # The last line may be half written.
        for figures in map(json.loads, progress_path(home, generation).read_bytes().splitlines()):
            while steps and steps[-1]["step"] >= figures["step"]:
                steps.pop()
            steps.append(figures)
    return steps
