"""Probes, asks `run --dry-run` for its estimates, and then makes the generation to see what it really takes."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.report import table
from mindxtrain_assets.core.machine import this_machine


def _resident(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return int(sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.forecast", description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("out/forecast"), help="a folder that does not exist yet")
    options, for_run = parser.parse_known_args()
    if (work := options.work.absolute()).exists():
        parser.error(f"{work} exists, and what it holds would be reused. Delete it, or give another --work.")
    command, home = [sys.executable, "-m", "mindxtrain_assets", "run", "--json", *for_run], work / "timed"
    probing, timed = (os.environ | {"MINDXTRAIN_HOME": str(each)} for each in (work / "probed", home))
    subprocess.check_output([*command, "--until", "autotune_plan"], env=probing)
    shutil.copytree(work / "probed" / "cache", home / "cache")
    estimates = json.loads(subprocess.check_output([*command, "--dry-run"], env=timed))["estimates"]
    start, peak = time.perf_counter(), 0
    run = psutil.Popen(command, env=timed, stdout=subprocess.DEVNULL)
    while run.poll() is None:
        peak = max(peak, _resident(run))
        time.sleep(0.5)
    if run.returncode:
        sys.exit(run.returncode)
    stored = sum(path.stat().st_size for path in (home / "runs").rglob("*") if path.is_file())
    real = {"time": (time.perf_counter() - start) / 60, "memory": peak / 1e9, "disk": stored / 1e6}
    rows = [
        (
            f"{name}, {estimates[name]['unit']}",
            f"{estimates[name]['value']:.3g}",
            f"{value:.3g}",
            estimates[name]["rests_on"],
        )
        for name, value in real.items()
    ]
    print(f"{this_machine()}\n\n{table(['Figure', 'Estimated', 'Measured', 'Rests on'], rows)}")


if __name__ == "__main__":
    main()
