"""The git program."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mindxtrain_assets.core.errors import InputError, StageError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line

_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def head_commit() -> str:
    """Empty outside a repository, or without git."""
    return (shutil.which("git") and Git(Path()).ask("rev-parse", "--verify", "-q", "HEAD")) or ""


def author(name: str, email: str) -> dict[str, str]:
    roles = ("AUTHOR", "COMMITTER")
    return {f"GIT_{role}_{key}": value for role in roles for key, value in (("NAME", name), ("EMAIL", email))}


def unlocated() -> dict[str, str]:
    """The environment, without what would point git at another repository than the one it runs in."""
    return {name: value for name, value in os.environ.items() if name not in _LOCATING}


@dataclass(frozen=True)
class Git:
    folder: Path
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    options: tuple[str, ...] = ()

    def raw(self, *arguments: str | Path, given: bytes = b"") -> bytes:
        if not shutil.which("git"):
            raise InputError("git is not on PATH. Install it.", 2)
        fixed = {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0"}
        done = subprocess.run(
            ["git", *self.options, *arguments],
            cwd=self.folder,
            env=unlocated() | fixed | dict(self.environment),
            input=given,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            said = one_line(redact((done.stderr or done.stdout).decode(errors="replace")), 600)
            raise StageError(f"git {arguments[0]} failed in {self.folder}: {said}")
        return done.stdout

    def __call__(self, *arguments: str | Path) -> str:
        return os.fsdecode(self.raw(*arguments)).rstrip("\n")

    def names(self, command: str, *arguments: str) -> list[str]:
        return list(filter(None, self(command, "-z", *arguments).split("\0")))

    def ask(self, *arguments: str | Path) -> str | None:
        """None where git says no."""
        try:
            return self(*arguments)
        except StageError:
            return None
