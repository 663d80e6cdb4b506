"""Compares ways to keep general knowledge: each trains a line of generations on the same slices of the dreams.

It prints the rise in loss on the gate's general text over the base model, and the scores on the newest day's prompts.
"""

import argparse
import sys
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
SCALES = (0.7,)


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
    trials = Trials(options.work.absolute(), is_timed=False)
    earlier, newest = split_by_day(options.data, trials.work)
    asked = {
        "corpus": str(trials.generation("newest", newest, until="dream_corpus") / "corpus"),
        "prompts": options.prompts,
    }
    rows = f"data.max_samples={options.rows * options.generations}"
    generation = trials.generation("earlier", earlier, rows, *options.set)
    base, lines = trials.trial("general", generation, checkpoint=None)["loss"], []
    for way in options.ways:
        last, settings = None, WAYS[way] | ({"text": str(options.text.absolute())} if way == "mixed" else {})
        for number in range(options.generations):
            part = [number, options.generations]
            last = trials.trial("held", generation, parent=last, part=part, **settings)["checkpoint"]
        checkpoints = {way: last}
        for scale in SCALES if way == "nothing" else ():
            scaled = trials.trial("scaled", generation, checkpoint=last, scale=scale)
            checkpoints[f"adapter times {scale}"] = scaled["checkpoint"]
        for name, checkpoint in checkpoints.items():
            general = trials.trial("general", generation, checkpoint=checkpoint)["loss"]
            task = trials.trial("next_day", generation, checkpoint=checkpoint, **asked)
            lines.append([name, f"{general / base - 1:+.1%}", f"{task['loss']:.4f}", f"{task['field_accuracy']:.3f}"])
            print(*lines[-1], sep=", ", file=sys.stderr)
    print(table(["Way", "Loss on general text", "Loss on the next day", "Field accuracy"], lines))


if __name__ == "__main__":
    main()
