"""Times `mindxtrain run` in an empty home, start-up and gate included, and says where the time goes."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.report import table
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.pipeline.run_folder import RunFolder

NAME = "timed"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whole_run", description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("out/whole-run"), help="a home that does not exist yet")
    options, for_run = parser.parse_known_args()
    if (home := options.work.absolute()).exists():
        parser.error(f"{home} exists, and what it holds would be reused. Delete it, or give another --work.")
    command = [sys.executable, "-m", "mindxtrain_assets", "run", "--name", NAME, "--json", *for_run]
    start = time.perf_counter()
    made = json.loads(subprocess.check_output(command, env=os.environ | {"MINDXTRAIN_HOME": str(home)}))
    whole, records = time.perf_counter() - start, RunFolder(home, NAME).records()
    seconds = {asset: record.seconds for asset, record in records.items()} | {"gate": made["gate"]["seconds"]}
    seconds["start-up, and between stages"] = whole - sum(seconds.values())
    rows = [(what, f"{spent:.0f}") for what, spent in (seconds | {"in all": whole}).items() if spent >= 1]
    ratio = (whole - seconds["autotune_plan"]) / seconds["checkpoint"]
    print(
        f"{this_machine()}\n\n{table(['Stage', 'Seconds'], rows)}\nWithout the probe: {ratio:.2f} times the training."
    )


if __name__ == "__main__":
    main()
