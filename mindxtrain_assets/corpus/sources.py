"""Which files a source holds, and what their names say about agent and date."""

import os
import re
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


def _below(root: Path, *endings: str) -> list[Path]:
    """Linked folders are entered once each; hidden files and folders are left out."""
    found, seen = [], set()
    for parent, folders, names in os.walk(root, onerror=_raise, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith("."))
        if real not in seen:
            found += [Path(parent, n) for n in names if n.lower().endswith(endings) and not n.startswith(".")]
        seen.add(real)
    return sorted(found)


def _dream_files(root: Path) -> list[Path]:
    return _below(root / "ltm" if (root / "ltm").is_dir() else root, TRAINING, EVOLUTIONS)


def source_kind(path: Path) -> str:
    """What `--data PATH` means: dreams where it holds mindX's folders or dated files, else plain files."""
    if not path.is_dir():
        return "local"
    is_dreams = (path / "ltm").is_dir() or any(written_at(file.name) for file in _dream_files(path))
    return "mindx_dreams" if is_dreams else "local"


def _readable(text: str) -> str:
    return os.fsencode(text).decode(errors="backslashreplace")


def find_files(data: Data, root: Path) -> list[SourceFile]:
    if not root.is_dir():
        paths, root = [root], root.parent
    elif data.source == "local":
        paths = _below(root, ".jsonl", ".ndjson", ".json")
        if not paths:
            raise InputError(f"data.path: {root} holds no *.jsonl, *.ndjson or *.json file. Check the path.")
    else:
        paths = [p for p in _dream_files(root) if data.include_evolutions or p.name.lower().endswith(TRAINING)]
        if not paths:
            raise InputError(
                f"data.path: {root} holds no ltm/<agent>/*{TRAINING} file. Give mindX's data/memory folder, "
                "or set data.source=local for other files."
            )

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
    dreams = [path for path in _dream_files(root) if path.name.lower().endswith(TRAINING)]
    return max(dreams, key=lambda path: written_at(path.name) or datetime.min, default=None)
