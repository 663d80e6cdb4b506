"""Prepares generations, and runs each timed trial in its own process. Finished trials are kept, so a run can resume."""

import gc
import json
import os
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_json

ROWS_PER_STEP = 16


@dataclass(frozen=True)
class Trials:
    work: Path
    recipe: str = "quickstart"
    is_timed: bool = True
    """Trials that measure neither time nor memory share this process, which saves their imports."""

    def generation(self, name: str, data: Path, *changes: str, until: str = "autotune_plan") -> Path:
        changes = (
            f"train.batch={{per_device: {ROWS_PER_STEP}, grad_accum: 1}}",
            "train.schedule.epochs=1",
            "train.kl_to_base=0",
            "train.schedule.recent_share=0",
            *changes,
        )
        name = f"{name}-{digest_json([self.recipe, str(data), changes])[:8]}"
        command = [sys.executable, "-m", "mindxtrain_assets", "run", self.recipe, "--data", str(data)]
        command += ["--name", name, "--until", until, *(f"--set={change}" for change in changes)]
        if subprocess.run(command, env=os.environ | {"MINDXTRAIN_HOME": str(self.work)}, stdout=sys.stderr).returncode:
            sys.exit(1)
        return self.work / "runs" / name

    def trial(self, kind: str, generation: Path, seed: int = 0, **options: Any) -> dict[str, Any]:
        folder = self.work / "trials" / generation.name / f"{kind}-{seed}-{digest_json(options)[:8]}"
        if not (folder / "result.json").exists():
            print(f"{generation.name}: {kind}, seed {seed}, {options}", file=sys.stderr)
            folder.mkdir(parents=True, exist_ok=True)
            arguments = [kind, str(generation), str(seed), str(folder), json.dumps(options)]
            with (folder / "log.txt").open("w") as log, redirect_stdout(log):
                if not self.is_timed:
                    import_module("benchmarks.trial").main(*arguments)
                    gc.collect()
                elif subprocess.call([sys.executable, "-m", "benchmarks.trial", *arguments], stdout=log, stderr=log):
                    sys.exit(f"The trial failed; see {log.name}.")
        return dict(read_json(folder / "result.json")) | {"checkpoint": str(folder / "checkpoint")}
