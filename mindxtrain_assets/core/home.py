"""Where everything is kept, and who may read it."""

import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from mindxtrain_assets.core.hashing import digest_bytes

if TYPE_CHECKING:
    from filelock import FileLock

_CHOSEN: ContextVar[Path | None] = ContextVar("home", default=None)
_IGNORE_ALL = "# mindxtrain keeps training rows and weights here.\n*\n"
CAPTURED = "captured"
_WITH_ROWS = (
    CAPTURED,
    "runs",
    "sources",
    "superseded",
    "work",
    "cache",
    "dagster",
    "reports",
    "dataset",
    "datasets",
    "research",
)
_MARKS_OF_A_HOME = ("ledger.jsonl", "runs/*/config.snapshot.yaml", "dagster/dagster.yaml", "datasets/*/script.jsonl")


def _is_only_a_checkout(folder: Path) -> bool:
    """A project that `uv run` can start mindxtrain from, and that is not in use as a home."""
    with suppress(OSError):
        if b"mindxtrain" in (folder / "pyproject.toml").read_bytes().lower():
            return not any(any(folder.glob(mark)) for mark in _MARKS_OF_A_HOME)
    return False


def home() -> Path:
    """MINDXTRAIN_HOME, or else ./out. To mindX that variable names the checkout, which does not become a home."""
    if chosen := _CHOSEN.get():
        return chosen
    given = Path(os.environ.get("MINDXTRAIN_HOME") or "out").expanduser().absolute()
    return Path("out").absolute() if _is_only_a_checkout(given) else given


@contextmanager
def using_home(folder: Path) -> Iterator[Path]:
    """Makes it what `home` returns, for a process that serves several."""
    token = _CHOSEN.set(folder)
    try:
        yield folder
    finally:
        _CHOSEN.reset(token)


def shown(path: Path) -> str:
    """A path as short as the working directory allows."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def user_cache() -> Path:
    """For what depends on the installation alone, and so serves every home."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mindxtrain")


def config_folder() -> Path:
    """For the signing key, and for what a home must not be able to take back."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "mindxtrain").absolute()


def is_plain(path: Path) -> bool:
    """False where it has characters that mean something in a URL or to Jinja, or a backslash, which DuckDB turns."""
    return not re.search(r'[?%#\\{}"\x00-\x1f]', str(path))


def plain_path(folder: Path) -> Path:
    """The folder, or a link to it with a plain path. Dagster puts its folder's path into SQLite URLs unescaped."""
    if is_plain(folder):
        return folder
    links = user_cache() / "links"
    with suppress(OSError):
        links.mkdir(parents=True, exist_ok=True)
    if not (is_plain(links) and is_writable(links)):
        links = Path(tempfile.mkdtemp(prefix="mindxtrain-"))
    link = links / digest_bytes(os.fsencode(folder))[:32]
    with suppress(FileExistsError):
        link.symlink_to(folder)
    return link


def is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK)


def _serves_others_too(folder: Path) -> bool:
    """True of a checkout, a login's own folder, /tmp and the root of a volume."""
    status = folder.stat()
    is_project = (folder / ".git").exists() or (folder / "pyproject.toml").exists()
    return is_project or folder == Path.home() or status.st_uid != os.getuid() or bool(status.st_mode & stat.S_ISVTX)


def _close_to_others(folder: Path) -> None:
    folder.mkdir(exist_ok=True, mode=0o700)
    with suppress(PermissionError):  # Some network file systems have no modes.
        if (mode := stat.S_IMODE(folder.stat().st_mode)) & 0o077:
            folder.chmod(mode & ~0o077)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text(_IGNORE_ALL)


def may_hold_rows(folder: Path) -> bool:
    """False of another program's `out`, which a command that stores nothing must leave alone."""
    return any((folder / name).is_dir() for name in _WITH_ROWS if name != "cache")


def make_private(home: Path) -> None:
    """Creates the home, for its owner alone and ignored by git.

    Where that folder has other uses, it is left as it is, and each subfolder that holds rows is closed instead.
    """
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    if is_writable(home):
        for folder in [home / name for name in _WITH_ROWS] if _serves_others_too(home) else [home]:
            _close_to_others(folder)


def lock_in(home: Path, name: str) -> "FileLock":
    """A lock that one process holds at a time, and may take again. The system frees it when the process dies."""
    from filelock import FileLock

    make_private(home)
    (home / "locks").mkdir(exist_ok=True)
    return FileLock(home / "locks" / name, is_singleton=True)


def maintenance(home: Path) -> "FileLock":
    """Held by all that changes finished generations or needs them unchanged: purge, gc, backup and restore.

    Take it before the ledger's lock.
    """
    return lock_in(home, ".maintenance")


def model_homes(home: Path) -> dict[str, Path]:
    """By name, the homes of the models that a code location keeps below this one."""
    return {path.name: path for path in sorted(home.glob("models/*/"))}
