"""Runs a command of our own program, for work that loads a model and so must stay out of a server's process."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, MindxtrainError


def run_command(home: Path, *arguments: str) -> Any:
    """What it prints as JSON, for which `arguments` must hold --json. Its error is raised here."""
    if any("\0" in argument for argument in arguments):
        raise InputError("The text holds a zero byte. Remove it.")
    done = subprocess.run(
        [sys.executable, "-P", "-m", "mindxtrain_assets", *arguments],
        env=os.environ | {"MINDXTRAIN_HOME": str(home)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").rpartition("error: ")[2][-4000:].strip() or "It failed."
        raise InputError(said) if done.returncode == 1 else MindxtrainError(said, done.returncode)
    return json.loads(done.stdout)
