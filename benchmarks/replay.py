"""Replays dreams day by day into a watched folder, under the real daemon, and prints each generation. Resumable."""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.daemon import SETTLED, Daemon
from benchmarks.report import table
from mindxtrain_assets.core.files import read_jsonl, write_jsonl
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.core.text import figure
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.registry.status import status
from mindxtrain_assets.resources.instance import open_instance
from mindxtrain_assets.stages.gate.verdicts import verdicts_of

SHUFFLED_ROWS = 160


def write_shuffled(files: list[Path], root: Path) -> None:
    """The same files and prompts, with the answers dealt out at random."""
    rows = {file: list(read_jsonl(file)) for file in files}
    answers = [row["messages"][-1] for each in rows.values() for row in each]
    random.Random(0).shuffle(answers)
    for file, each in rows.items():
        (folder := root / "ltm" / file.parent.name).mkdir(parents=True, exist_ok=True)
        write_jsonl(folder / file.name, ({"messages": [*row["messages"][:-1], answers.pop()]} for row in each))


def _report(home: Path) -> str:
    with open_instance(home) as instance:
        minutes: dict[str, float] = defaultdict(float)
        for record in instance.get_run_records():
            if record.start_time and record.end_time and record.dagster_run.job_name == "generation":
                minutes[record.dagster_run.tags["dagster/partition"]] += (record.end_time - record.start_time) / 60
    rows, findings = [], []
    for facts in status(home)["generations"]:
        run = RunFolder(home, facts["name"])
        scores, replayed = run.require("eval_report").summary["scores"], run.require("dream_corpus").summary["replayed"]
        verdict = next(iter(verdicts_of(run).values()))
        figures = [
            " / ".join(figure(scores[who].get(f"holdout_json/{metric}")) for who in ("new", "lookup"))
            for metric in ("valid_json", "field_accuracy")
        ]
        trained = [facts["parent"] or "base", f"{facts['new_rows']} + {replayed}", f"{minutes[run.name]:.1f}"]
        rows.append([run.name, *trained, figure(facts["holdout_loss"]), *figures, verdict.word, facts["state"]])
        findings += [f"\n{run.name}: {verdict}", *(f"- {f.result}: {f}" for f in verdict.findings)]
    header = ["Generation", "From", "New + replayed rows", "Minutes", "Loss", "Valid JSON / lookup", "Fields / lookup"]
    return table([*header, "Verdict", "State"], rows) + "\n".join(findings)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="mindX's data/memory folder")
    parser.add_argument("--recipe", default="quickstart")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--work", type=Path, default=Path("out/replay"), help="delete it to replay afresh")
    options = parser.parse_args()
    files = sorted(options.data.glob("ltm/*/*_training.jsonl"))
    if not files:
        parser.error("--data must hold ltm/<agent>/*_training.jsonl")
    work, changes = options.work.absolute(), [f"--set={change}" for change in options.set]
    home, watched = work / "home", work / "watched"
    (watched / "ltm").mkdir(parents=True, exist_ok=True)

    # First, while the champion is the base: shuffled answers still teach the format, and so lower the loss.
    write_shuffled(files, work / "shuffled")
    program, environment = [sys.executable, "-m", "mindxtrain_assets"], os.environ | {"MINDXTRAIN_HOME": str(home)}
    shuffled = ["run", options.recipe, "--data", str(work / "shuffled"), "--name", "shuffled", *changes]
    shuffled.append(f"--set=data.max_samples={SHUFFLED_ROWS}")
    if not any(watched.glob("ltm/*")):
        subprocess.run([*program, *shuffled], env=environment, stdout=sys.stderr, check=True)
        if subprocess.run([*program, "promote", "shuffled"], env=environment, stdout=sys.stderr).returncode != 4:
            sys.exit("The gate did not refuse the generation with shuffled answers.")
    files = [file for file in files if not (watched / file.relative_to(options.data)).exists()]

    pace = ["--set=watch.interval_seconds=5", "--set=watch.quiet_seconds=12"]
    with Daemon([watched, "--recipe", options.recipe, *pace, *changes], home) as daemon:
        daemon.wait_for(f"no dreams yet|{SETTLED}")
        for day in sorted({file.name[:8] for file in files}):
            for file in (file for file in files if file.name.startswith(day)):
                (folder := watched / "ltm" / file.parent.name).mkdir(exist_ok=True)
                shutil.copyfile(file, folder / file.name)
            print(day, daemon.settle().strip(), file=sys.stderr, flush=True)
    print(f"{this_machine()}\n{json.dumps(options.set)}\n\n{_report(home)}")


if __name__ == "__main__":
    main()
