"""Compares ways to keep general knowledge: each trains a line of generations on the same slices of the dreams.

It prints the rise in loss on the gate's general text over the base model, and the loss on the newest day's prompts.
"""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.quality import split_by_day
from benchmarks.report import table
from benchmarks.trials import Trials

WAYS: dict[str, dict[str, Any]] = {
    "nothing": {},
    "kl": {"weight": 1.0},
    "kl-4": {"weight": 4.0},
    "replay": {"weight": 0.25, "text": "own"},
    "mixed": {"weight": 0.25},
}
SCALES = (0.85, 0.7)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.forgetting", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="mindX's data/memory folder")
    parser.add_argument("--text", type=Path, help="plain English, for the way that mixes it in")
    parser.add_argument("--ways", nargs="+", choices=list(WAYS), default=["nothing", "kl", "replay"])
    parser.add_argument("--generations", type=int, default=10)
    parser.add_argument("--rows", type=int, default=160, help="of each generation")
    parser.add_argument("--prompts", type=int, default=32, help="of the newest day")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--work", type=Path, default=Path("out/forgetting"), help="delete it to measure afresh")
    options = parser.parse_args()
    if "mixed" in options.ways and not options.text:
        parser.error("the way mixed needs --text")
    trials = Trials(options.work.absolute())
    earlier, newest = split_by_day(options.data, trials.work)
    asked = {
        "corpus": str(trials.generation("newest", newest, until="dream_corpus") / "corpus"),
        "prompts": options.prompts,
    }
    slices = [
        trials.generation("earlier", earlier, f"data.max_samples={options.rows}", f"meta.seed={seed}", *options.set)
        for seed in range(options.generations)
    ]
    base, lines = trials.trial("general", slices[0], checkpoint=None)["loss"], []
    for way in options.ways:
        checkpoint, settings = None, WAYS[way] | ({"text": str(options.text.absolute())} if way == "mixed" else {})
        for generation in slices:
            checkpoint = trials.trial("held", generation, parent=checkpoint, **settings)["checkpoint"]
        scaled = {f"adapter times {scale}": scale for scale in SCALES if way == "nothing"}
        for name, scale in ({way: 1} | scaled).items():
            own = (
                trials.trial("scaled", slices[-1], checkpoint=checkpoint, scale=scale)["checkpoint"]
                if scale < 1
                else checkpoint
            )
            general = trials.trial("general", slices[-1], checkpoint=own)["loss"]
            task = trials.trial("next_day", slices[-1], checkpoint=own, **asked)["loss"]
            lines.append([name, f"{general / base - 1:+.1%}", f"{task:.4f}"])
    print(table(["Way", "Loss on general text", "Loss on the next day"], lines))


if __name__ == "__main__":
    main()
