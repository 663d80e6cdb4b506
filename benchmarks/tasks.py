"""Trains a built-in recipe on a real task, and prints its scores on test rows beside those of the baselines.

The test rows go in as eval.golden: for dreams the newest day, and otherwise a seeded sample of the file.
"""

import argparse
import csv
import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.quality import split_by_day
from benchmarks.report import table
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.metrics import report
from mindxtrain_assets.pipeline.run_folder import RunFolder

RECIPES = {"dreams": "quickstart", "labels": "classify", "tools": "tool_agent"}


def split_dreams(options: argparse.Namespace) -> tuple[Path, Path]:
    agents = sorted(path for path in (options.data / "ltm").iterdir() if path.is_dir())
    for agent in random.Random(0).sample(agents, options.agents or len(agents)):
        shutil.copytree(agent, options.work / "dreams" / "ltm" / agent.name)
    return split_by_day(options.work / "dreams", options.work)


def split_file(options: argparse.Namespace) -> tuple[Path, Path]:
    """With --train-on, the training rows come from the same lines of that file."""
    is_csv, paths = options.data.suffix == ".csv", []
    for side, source in (("train", options.train_on or options.data), ("test", options.data)):
        with source.open(encoding="utf-8", newline="") as file:
            header, *rows = csv.reader(file) if is_csv else [[], *([line] for line in file)]
        random.Random(0).shuffle(rows)
        tested = options.test_rows or len(rows) // 5
        rows = rows[:tested] if side == "test" else rows[tested:][: options.rows]
        paths.append(options.work / f"{side}{source.suffix}")
        with paths[-1].open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *rows]) if is_csv else file.writelines(line for (line,) in rows)
    return paths[0], paths[1]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("task", choices=list(RECIPES))
    parser.add_argument("--data", type=Path, required=True, help="mindX's data/memory folder, or a CSV or JSONL file")
    parser.add_argument("--train-on", type=Path, help="a noisy copy of the file, line for line")
    parser.add_argument("--rows", type=int, help="of a file, the most to train on")
    parser.add_argument("--test-rows", type=int, help="of a file  [default: a fifth]")
    parser.add_argument("--agents", type=int, help="of the dreams  [default: all]")
    parser.add_argument("--work", type=Path, default=Path("out/tasks"), help="a folder that does not exist yet")
    options, for_run = parser.parse_known_args()
    options.work.mkdir(parents=True)
    train, test = split_dreams(options) if options.task == "dreams" else split_file(options)
    home, recipe = (options.work / "home").absolute(), RECIPES[options.task]
    command = [sys.executable, "-m", "mindxtrain_assets", "run", recipe, "--data", str(train), "--json"]
    command += [f"--set=eval.golden={test}", "--set=quantize.enabled=false", *for_run]
    start = time.perf_counter()
    made = json.loads(subprocess.check_output(command, env=os.environ | {"MINDXTRAIN_HOME": str(home)}))
    whole, run = time.perf_counter() - start, RunFolder(home, made["generation"])
    header, *rows = report.table(evaluated := read_json(run.of("eval_report") / report.REPORT))
    print(f"{this_machine()}\n{made['rows']}\n{evaluated['golden_prompts']} test prompts")
    print(f"{run.require('checkpoint').seconds:.0f} s of training, {whole:.0f} s in all\n")
    print(table(header, (row for row in rows if row[0].startswith("golden_"))))
    print(*report.about_baselines(evaluated), json.dumps(evaluated["tools"]["new"]), sep="\n")


if __name__ == "__main__":
    main()
