"""Which files a source holds, and what their names say about agent and date."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.recipe.data import Data

TRAINING, EVOLUTIONS = "_training.jsonl", "_evolutions.jsonl"
_STAMP = re.compile(r"\d{8}_\d{6}")


@dataclass(frozen=True)
class SourceFile:
    path: Path
    name: str
    """Relative to the source's root, so that a receipt holds no path of the machine."""
    agent: str


def written_at(name: str) -> datetime | None:
    """The time in a dream's file name. Modification times do not survive a copy, so they are not used."""
    if match := _STAMP.match(PurePosixPath(name).name):
        try:
            return datetime.strptime(match.group(), "%Y%m%d_%H%M%S")
        except ValueError:
            return None
    return None


def _raise(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}. Make the folder readable, or move it out of the data.")


def _below(root: Path, *endings: str) -> Iterator[str]:
    """Linked folders are entered once each; hidden files and folders are left out.

    Plain strings, because the sensor walks tens of thousands of files on every tick.
    """
    seen = set()
    for parent, folders, names in os.walk(root, onerror=_raise, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith("."))
        if real not in seen:
            yield from (f"{parent}/{n}" for n in names if n.lower().endswith(endings) and not n.startswith("."))
        seen.add(real)


def _dream_files(root: Path, *endings: str) -> Iterator[str]:
    return _below(root / "ltm" if (root / "ltm").is_dir() else root, *endings)


def source_kind(path: Path) -> str:
    """What `--data PATH` means: dreams where it holds mindX's folders or dated files, else plain files."""
    if not path.is_dir():
        return "local"
    is_dreams = (path / "ltm").is_dir() or any(map(written_at, _dream_files(path, TRAINING, EVOLUTIONS)))
    return "mindx_dreams" if is_dreams else "local"


def source_paths(data: Data, root: Path) -> Iterator[str]:
    if not root.is_dir():
        return iter([str(root)])
    if data.source == "local":
        return _below(root, ".jsonl", ".ndjson", ".json")
    return _dream_files(root, TRAINING, *[EVOLUTIONS] * data.include_evolutions)


def _readable(text: str) -> str:
    return os.fsencode(text).decode(errors="backslashreplace")


def find_files(data: Data, root: Path) -> list[SourceFile]:
    paths = sorted(map(Path, source_paths(data, root)))
    if not paths and data.source == "local":
        raise InputError(f"data.path: {root} holds no *.jsonl, *.ndjson or *.json file. Check the path.")
    if not paths:
        raise InputError(
            f"data.path: {root} holds no ltm/<agent>/*{TRAINING} file. Give mindX's data/memory folder, "
            "or set data.source=local for other files."
        )
    root = root if root.is_dir() else root.parent

    def agent(path: Path) -> str:
        if data.source != "local" or written_at(path.name):
            return path.absolute().parent.name
        return path.parent.name if path.parent != root else "local"

    return [SourceFile(p, _readable(p.relative_to(root).as_posix()), _readable(agent(p))) for p in paths]


def data_overrides(path: str) -> dict[str, str]:
    """The recipe keys that `--data PATH` sets."""
    if not path:
        raise InputError("--data is empty. Give mindX's data/memory folder or a JSONL file.")
    return {"data.source": source_kind(Path(path).expanduser()), "data.path": path}


def data_root(data: Data) -> Path:
    root = Path(str(data.path)).expanduser()
    if not root.exists():
        raise InputError(f"data.path: {root} does not exist. Give mindX's data/memory folder or a JSONL file.")
    return root


def newest_dream(data: Data) -> Path | None:
    root = Path(str(data.path)).expanduser()
    if data.source != "mindx_dreams" or not root.is_dir():
        return None
    dreams = sorted(map(Path, _dream_files(root, TRAINING)))
    return max(dreams, key=lambda path: written_at(path.name) or datetime.min, default=None)
