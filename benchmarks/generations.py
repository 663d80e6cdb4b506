"""Makes a long line of generations of a tiny model, each with a new cycle, and measures the disk and the audits.

The stages are called without Dagster, whose history adds the same for every generation. It can be resumed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.report import table
from mindxtrain_assets.core.files import append_line, read_jsonl
from mindxtrain_assets.core.home import using_home
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.core.user_code import resolve
from mindxtrain_assets.data.sources import data_overrides
from mindxtrain_assets.pipeline.context import Context
from mindxtrain_assets.pipeline.executor import Executor, TrainingSlots
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.registry.audit.database import DATABASE
from mindxtrain_assets.registry.decisions import promote
from mindxtrain_assets.registry.housekeeping import collect_garbage
from mindxtrain_assets.stages.catalog import STAGES
from tests.fleet import TOPICS, Fleet, write_recipe
from tests.support import chat, save_model, write_rows

FIRST_CYCLE = datetime(2024, 1, 1)
QUICK = {
    "train.schedule.epochs": 1,
    "train.batch.per_device": 64,
    "data.holdout.share": 0.1,
    "eval.holdout.max_prompts": 4,
    "eval.holdout.max_new_tokens": 4,
    "gate.max_prompts": 8,
}
MEASURE_APART = "mindxtrain_assets.stages.mei_score.build.measure_apart"
QUERY = "select generation, count(*) from row_fates join source_files using (generation, file) group by all"


def write_cycle(dreams: Path, number: int, agents: int, rows: int) -> None:
    """A file for each agent, 8 hours after the last, as mindX writes them."""
    stamp = f"{FIRST_CYCLE + timedelta(hours=8 * number):%Y%m%d_%H%M%S}"
    for agent in range(agents):
        topics = {f"c{number}a{agent}r{row}": TOPICS[(agent + row) % len(TOPICS)] for row in range(rows)}
        written = [chat(f"note {serial}: {topic}", json.dumps({"topic": topic})) for serial, topic in topics.items()]
        write_rows(dreams / "ltm" / f"agent{agent}" / f"{stamp}_training.jsonl", written)


def measure_here(task: dict[str, Any], _: Path) -> dict[str, Any]:
    """MEI in this process. One of its own would spend longer on imports than the whole generation takes."""
    from mindxtrain_assets.stages.mei_score.measure import InProcess

    return dict(json.loads(json.dumps(InProcess(task).measure())))


def make(fleet: Fleet, name: str) -> None:
    """Every stage and the gate, then a promotion by force, so that each generation continues from the one before."""
    run = RunFolder(fleet.home, name)
    recipe = load_recipe(fleet.recipe, QUICK | data_overrides(str(fleet.dreams)) | {"meta.run_name": name})
    shared: dict[str, Any] = {"hub": Hub(), "executor": Executor(TrainingSlots(run.home, 1)), "roots": None}
    shared |= dict.fromkeys(("log", "warn", "report", "review"), lambda *_: [])
    with using_home(run.home), run.locked(print), mock.patch(MEASURE_APART, measure_here):
        for stage in STAGES.values():
            with ExitStack() as cleanup:
                shared |= {"stages": STAGES, "upcoming": (), "cleanup": cleanup}
                resolve(stage.materialize)(Context(stage=stage, run=run, recipe_of=lambda _: recipe, **shared))
        promote(run, force=True, reason="a benchmark")


def kilobytes(folder: Path) -> int:
    """Blocks on disk, those of folders included, and a shared file once."""
    total = subprocess.run(["du", "-sk", folder], capture_output=True, text=True, check=True).stdout
    return int(total.split()[0])


def seconds(fleet: Fleet, *arguments: str) -> float:
    """Of the whole command, start-up included."""
    start, command = time.perf_counter(), [sys.executable, "-m", "mindxtrain_assets", "audit", *arguments]
    subprocess.run(command, env=fleet.environment, check=True, capture_output=True)
    return time.perf_counter() - start


def audits(fleet: Fleet) -> list[list[str]]:
    oldest = next(row for row in fleet.lines("audit", "search", "note c1a") if row["generations"])
    questions = {
        "trace, of a row that every generation has learned": ("trace", oldest["row_id"]),
        "trace, by 8 digits": ("trace", oldest["row_id"][:8]),
        "search, for a text in one cycle's rows": ("search", "note c1a"),
        "search, for a text that is nowhere": ("search", "no such text"),
        "sql, building the database": ("sql", QUERY),
        "sql, again": ("sql", QUERY),
    }
    return [[name, f"{seconds(fleet, *arguments):.1f}"] for name, arguments in questions.items()]


def grow(fleet: Fleet, log: Path, count: int, agents: int, rows: int) -> list[dict[str, Any]]:
    """Adds generations until there are `count`. For each of them, returns the home's size and the CPU seconds."""
    done = list(read_jsonl(log)) if log.exists() else []
    for number in range(len(done) + 1, count + 1):
        write_cycle(fleet.dreams, number, agents, rows)
        start = time.process_time()
        make(fleet, f"g{number:04}")
        assert not collect_garbage(fleet.home, keep=3, dry_run=False)["damaged"]
        done.append({"home": kilobytes(fleet.home), "seconds": time.process_time() - start})
        append_line(log, done[-1])
    return done


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.generations", description=__doc__)
    parser.add_argument("--generations", type=int, default=200)
    parser.add_argument("--agents", type=int, default=29)
    parser.add_argument("--rows", type=int, default=4, help="of each agent in each cycle")
    parser.add_argument("--work", type=Path, default=Path("out/generations"), help="delete it to begin afresh")
    options = parser.parse_args()
    work = options.work.absolute()
    os.environ["XDG_CONFIG_HOME"] = str(work / "config")
    fleet, log = Fleet(work / "home"), work / "log.jsonl"
    if not log.exists():
        write_recipe(fleet.recipe, save_model(work / "model"))
        write_cycle(fleet.dreams, 0, options.agents, options.rows)
    done = grow(fleet, log, options.generations, options.agents, options.rows)
    times = audits(fleet)
    # Set aside, so that the database is not counted as the next generation's disk.
    database = fleet.home / DATABASE
    aside = database.rename(work / DATABASE)
    grow(fleet, log, len(done) + 1, options.agents, options.rows)
    aside.rename(database)
    times.append(["sql, after one more generation", f"{seconds(fleet, 'sql', QUERY):.1f}"])
    database.unlink()
    rows = [
        [n, done[n - 1]["home"] - done[n - 2]["home"], done[n - 1]["home"] // 1024, f"{done[n - 1]['seconds']:.1f}"]
        for n in sorted({20, 50, 100, 150, len(done)})
        if 1 < n <= len(done)
    ]
    header = ["Generation", "KiB added", "MiB in all", "CPU s"]
    print(f"{this_machine()}\n\n{table(header, rows)}\n\n{table(['audit', 'Seconds'], times)}")


if __name__ == "__main__":
    main()
