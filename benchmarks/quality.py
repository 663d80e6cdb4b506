"""Whether steps made of subtrees cost quality: trains on all days but the newest, and scores on the newest."""

import argparse
import shutil
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from benchmarks.report import table
from benchmarks.trials import Trials

TRAINERS: dict[str, dict[str, Any]] = {
    "ours": {},
    "shuffled": {},
    "trl": {"setting": "batch1", "dtype": "float32", "rows": None},
}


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
    parser.add_argument("--trainers", nargs="+", choices=list(TRAINERS), default=["ours", "shuffled"])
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
        losses: dict[str, list[float]] = {name: [] for name in options.trainers}
        for seed in range(options.seeds):
            for name, own in losses.items():
                checkpoint = trials.trial(name, generation, seed, **TRAINERS[name])["checkpoint"]
                own.append(
                    trials.trial("next_day", generation, checkpoint=checkpoint, prompts=options.prompts, corpus=corpus)[
                        "loss"
                    ]
                )
        for name, own in losses.items():
            spread = f"{stdev(own):.4f}" if len(own) > 1 else "not measured"
            lines.append([rows, name, ", ".join(f"{loss:.4f}" for loss in own), f"{fmean(own):.4f}", spread])
    print(table(["Rows", "Trainer", "Loss of each seed", "Mean", "Standard deviation"], lines))


if __name__ == "__main__":
    main()
