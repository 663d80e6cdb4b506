"""Trains a built-in recipe on a real task, and prints its scores on test rows beside those of the baselines.

The test rows go in as eval.golden: for dreams the newest day's new prompts, and otherwise a seeded sample.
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
from mindxtrain_assets.metrics.scoreboard import is_higher_better
from mindxtrain_assets.pipeline.run_folder import RunFolder

RECIPES = {"dreams": "quickstart", "labels": "classify", "tools": "tool_agent"}


def _prompt(line: str) -> str:
    return json.dumps(json.loads(line)["messages"][:-1])


def split_dreams(options: argparse.Namespace) -> tuple[Path, Path]:
    """An idle agent repeats its dream. As a test prompt, that would be taken out of the training rows."""
    agents = sorted(path for path in (options.data / "ltm").iterdir() if path.is_dir())
    for agent in random.Random(0).sample(agents, options.agents or len(agents)):
        shutil.copytree(agent, options.work / "dreams" / "ltm" / agent.name)
    earlier, newest = split_by_day(options.work / "dreams", options.work)
    seen = {_prompt(line) for file in earlier.rglob("*.jsonl") for line in file.read_text().splitlines()}
    for file in newest.rglob("*.jsonl"):
        file.write_text("".join(f"{line}\n" for line in file.read_text().splitlines() if _prompt(line) not in seen))
    return earlier, newest


def split_file(source: Path, name: str, options: argparse.Namespace) -> tuple[Path, Path]:
    """Files of equal length are split at the same lines."""
    is_csv = source.suffix == ".csv"
    with source.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file) if is_csv else [[], *([line] for line in file)]
    random.Random(0).shuffle(rows)
    tested = options.test_rows or len(rows) // 5
    train, test = (options.work / f"{name}-{side}{source.suffix}" for side in ("train", "test"))
    for path, own in {train: rows[tested:][: options.rows], test: rows[:tested]}.items():
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *own]) if is_csv else file.writelines(line for (line,) in own)
    return train, test


def scores(name: str, train: Path, test: Path, options: argparse.Namespace, *for_run: str) -> dict[str, float]:
    """Makes a generation and prints its report. Returns the new model's scores."""
    home = (options.work / "home").absolute()
    command = [sys.executable, "-m", "mindxtrain_assets", "run", RECIPES[options.task], "--data", str(train), "--json"]
    command += ["--name", name, f"--set=eval.golden={test}", "--set=quantize.enabled=false", *for_run]
    start = time.perf_counter()
    made = json.loads(subprocess.check_output(command, env=os.environ | {"MINDXTRAIN_HOME": str(home)}))
    whole, run = time.perf_counter() - start, RunFolder(home, name)
    header, *rows = report.table(evaluated := read_json(run.of("eval_report") / report.REPORT))
    print(f"## {name}\n{made['rows']}\n{evaluated['golden_prompts']} test prompts")
    print(f"{run.require('checkpoint').seconds:.0f} s of training, {whole:.0f} s in all\n")
    print(table(header, (row for row in rows if row[0].startswith("golden_"))))
    details = (json.dumps(evaluated[kind]["new"]) for kind in ("fields", "tools"))
    print(*report.about_baselines(evaluated), *details, sep="\n", flush=True)
    return {metric: score for metric, score in evaluated["scores"]["new"].items() if metric.startswith("golden_")}


def won_back(clean: dict[str, float], noisy: dict[str, float], cleaned: dict[str, float]) -> str:
    rows = []
    for metric, best in clean.items():
        cost, gain = best - noisy[metric], cleaned[metric] - noisy[metric]
        is_a_cost = cost > 0 if is_higher_better(metric) else cost < 0
        share = f"{gain / cost:.0%}" if is_a_cost else "the noise cost nothing"
        rows.append([metric, *(f"{each[metric]:.3f}" for each in (clean, noisy, cleaned)), share])
    return table(["Metric", "Clean", "Noisy", "Set aside", "Won back"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("task", choices=list(RECIPES))
    parser.add_argument("--data", type=Path, required=True, help="mindX's data/memory folder, or a CSV or JSONL file")
    parser.add_argument("--noisy", type=Path, help="a noisy copy of the file, line for line: two more trainings")
    parser.add_argument("--rows", type=int, help="of a file, the most to train on")
    parser.add_argument("--test-rows", type=int, help="of a file  [default: a fifth]")
    parser.add_argument("--agents", type=int, help="of the dreams  [default: all]")
    parser.add_argument("--work", type=Path, default=Path("out/tasks"), help="a folder that does not exist yet")
    options, for_run = parser.parse_known_args()
    options.work.mkdir(parents=True)
    print(this_machine())
    train, test = split_dreams(options) if options.task == "dreams" else split_file(options.data, "clean", options)
    clean = scores("clean", train, test, options, *for_run)
    if options.noisy:
        train, _ = split_file(options.noisy, "noisy", options)
        noisy = scores("noisy", train, test, options, *for_run)
        cleaned = scores("set-aside", train, test, options, *for_run, "--set=data.noise=set_aside")
        print(won_back(clean, noisy, cleaned))


if __name__ == "__main__":
    main()
