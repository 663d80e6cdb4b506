"""Times the corpus stages on multiples of the real dreams, then adds one cycle to the largest.

With `--until gate`, a tiny random model stands in for the recipe's, so that every row can be trained on. Each
generation is then promoted by force, and the next continues from it.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import psutil

from benchmarks.report import table
from mindxtrain_assets.core.files import read_jsonl, write_jsonl
from mindxtrain_assets.core.hashing import walk_files
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.data.sources import written_at
from mindxtrain_assets.pipeline.run_folder import RunFolder
from tests.support import save_tokenizer, tiny_model

DAYS_A_COPY = 30
# A file dated in the future is refused, so the copies lie before the dreams.
MOST_COPIES = 1000
# 100 copies of the public dreams then have about 200,000 rows.
SHARE_OF_ROWS = 0.75


def write_copy(files: list[Path], root: Path, number: int) -> None:
    """The dreams again, a month on, with the copy's number in each prompt and a count in each repeated answer."""
    seen: Counter[str] = Counter()
    for file in files:
        rows = list(read_jsonl(file))
        rows = rows[: round(SHARE_OF_ROWS * len(rows))]
        for row in rows:
            seen[text := json.dumps(row)] += 1
            *_, asked, answer = row["messages"]
            asked["content"] = f"Fleet {number}. {asked['content']}"
            answer["content"] += f" {seen[text]}" * (seen[text] > 1)
        when = written_at(file.name)
        assert when
        (folder := root / "ltm" / file.parent.name).mkdir(parents=True, exist_ok=True)
        write_jsonl(
            folder / f"{when - timedelta(DAYS_A_COPY * (MOST_COPIES - number)):%Y%m%d_%H%M%S}_training.jsonl", rows
        )


def with_a_tiny_model(folder: Path, dreams: list[Path]) -> list[str]:
    """Saves one, and returns the changes to the recipe."""
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    tiny_model(**sizes).save_pretrained(folder)
    save_tokenizer(folder, dreams=dreams)
    return [f"model.name={folder}", "train.batch.per_device=256", "train.kl_to_base=0", "quantize.enabled=false"]


def measure(home: Path, *arguments: object) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the highest sum in GB of the resident sizes of the command and its children."""
    start, peak, before = time.perf_counter(), 0, os.times()
    command = [sys.executable, "-m", "mindxtrain_assets", *map(str, arguments)]
    process = psutil.Popen(command, env=os.environ | {"MINDXTRAIN_HOME": str(home)}, stdout=sys.stderr)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    after = os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - start, used, peak / 1e9


def stored_gb(home: Path) -> float:
    return sum({status.st_ino: status.st_size for status in map(Path.stat, walk_files(home))}.values()) / 1e9


def generation(home: Path, name: str, options: argparse.Namespace, data: Path) -> list[Any]:
    before, run, changes = stored_gb(home), RunFolder(home, name), [f"--set={change}" for change in options.set]
    command = ("run", options.recipe, "--data", data, "--name", name, "--until", options.until, *changes)
    seconds, used, peak = measure(home, *command)
    if options.until == "gate":
        measure(home, "promote", name, "--force")
    records = run.records()
    read, packed = records["dream_snapshot"].summary, records["packed_shards"].summary
    counts = [read["files"], read["rows"], read["files_parsed"], packed["rows_tokenized"]]
    stages = ", ".join(f"{asset} {record.seconds:.0f}" for asset, record in records.items() if record.seconds >= 1)
    return [name, *counts, f"{seconds:.0f}", f"{used:.0f}", f"{peak:.2f}", f"{stored_gb(home) - before:.2f}", stages]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="mindX's data/memory folder")
    parser.add_argument("--recipe", default="quickstart")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--until", choices=["packed_shards", "gate"], default="packed_shards")
    parser.add_argument("--times", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--work", type=Path, default=Path("out/scale"), help="its dreams/ and home-* are replaced")
    options = parser.parse_args()
    if not (files := sorted(options.data.glob("ltm/*/*_training.jsonl"))):
        parser.error("--data must hold ltm/<agent>/*_training.jsonl")
    work, copies, rows = options.work.absolute(), 0, []
    for folder in [work / "dreams", *work.glob("home-*")]:
        shutil.rmtree(folder, ignore_errors=True)
    if options.until == "gate":
        options.set[:0] = with_a_tiny_model(work / "model", files)
    for times in sorted(options.times):
        for number in range(copies, times):
            write_copy(files, work / "dreams", number)
        os.sync()
        copies, home = times, work / f"home-{times}"
        rows.append(generation(home, f"{times}x", options, work / "dreams"))
    newest = max(file.name[:11] for file in files)
    cycle = [file for file in files if file.name.startswith(newest)]
    write_copy(cycle, work / "dreams", copies)
    rows.append(generation(home, f"{copies}x-and-a-cycle", options, work / "dreams"))
    if options.until == "gate":  # With a champion, only the new rows and those that it replays are packed.
        options.until = "packed_shards"
        write_copy(cycle, work / "dreams", copies + 1)
        rows.append(generation(home, "another-cycle-to-the-shards", options, work / "dreams"))
    header = ["Corpus", "Files", "Rows", "Files parsed", "Rows tokenized", "Seconds", "CPU s", "Peak GB", "GB added"]
    print(f"{this_machine()}\n\n{table([*header, 'Seconds in stages'], rows)}")


if __name__ == "__main__":
    main()
