"""Where everything is kept."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("MINDXTRAIN_HOME") or "out").expanduser().absolute()


def shown(path: Path) -> str:
    """A path as short as the working directory allows."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def user_cache() -> Path:
    """For what depends on the installation alone, and so serves every home."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mindxtrain")
