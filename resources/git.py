"""The commit of the working directory, for the manifest."""

import shutil
import subprocess


def head_commit() -> str:
    """Empty outside a repository, or without git."""
    if not shutil.which("git"):
        return ""
    found = subprocess.run(["git", "rev-parse", "--verify", "-q", "HEAD"], capture_output=True, text=True, check=False)
    return found.stdout.strip()
