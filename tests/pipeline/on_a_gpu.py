"""A stage for a process of its own."""

import os
import sys
from pathlib import Path

from mindxtrain_assets.pipeline.job import Outcome


def run(job):
    if "CRASH" in os.environ:
        print(f"a kernel's last words, beside {os.environ['HF_TOKEN']}", file=sys.stderr, flush=True)
        os._exit(134)
    return Outcome({"at_its_start": Path("/proc/self/environ").read_text().split("\0")})
