"""Whether our speed costs quality: each trainer learns from all days but the newest, and is scored on the newest."""

import argparse
import shutil
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.generation import Generation
from benchmarks.report import rates, spread, table
from benchmarks.trials import Trials

TRAINERS = ("ours", "shuffled", "trl")
HEADER = ["Rows", "Trainer", "Rows/s", "Loss of each seed", "Mean loss", "Mean field accuracy"]


def split_by_day(data: Path, work: Path) -> tuple[Path, Path]:
    files = sorted(data.rglob("*_training.jsonl"))
    newest = max(file.name[:8] for file in files)
    for file in files:
        copy = work / ("newest" if file.name.startswith(newest) else "earlier") / "ltm" / file.parent.name / file.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)
    return work / "earlier", work / "newest"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="mindX's data/memory folder")
    parser.add_argument("--rows", type=int, nargs="+", default=[192, 512])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, default=["ours", "trl"])
    parser.add_argument("--trl-setting", default="batch1", help="the fastest that `python -m benchmarks` found")
    parser.add_argument("--prompts", type=int, default=64, help="of the newest day")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--work", type=Path, default=Path("out/quality"), help="delete it to measure afresh")
    options = parser.parse_args()
    trials = Trials(options.work.absolute(), is_timed=False)
    earlier, newest = split_by_day(options.data, trials.work)
    corpus = str(trials.generation("newest", newest, until="dream_corpus") / "corpus")
    lines = []
    for rows in options.rows:
        generation = trials.generation("earlier", earlier, f"data.max_samples={rows}", *options.set)
        for_trl = {"setting": options.trl_setting, "dtype": Generation(generation).execution.dtype, "rows": None}
        runs: dict[str, list[dict[str, Any]]] = {name: [] for name in options.trainers}
        for seed, name in product(range(options.seeds), runs):
            run = trials.trial(name, generation, seed, **(for_trl if name == "trl" else {}))
            asked = {"checkpoint": run["checkpoint"], "prompts": options.prompts, "corpus": corpus}
            runs[name].append(trials.trial("next_day", generation, **asked) | run)
        for name, own in runs.items():
            losses, fields = ([run[key] for run in own] for key in ("loss", "field_accuracy"))
            each = ", ".join(f"{loss:.4f}" for loss in losses)
            lines.append([rows, name, spread(rates(own)), each, f"{fmean(losses):.4f}", f"{fmean(fields):.3f}"])
    print(table(HEADER, lines))


if __name__ == "__main__":
    main()
