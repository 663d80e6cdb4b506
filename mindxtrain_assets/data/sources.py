"""Which files a source holds, and what their names say about agent and date."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import some
from mindxtrain_assets.data.reading.reader import ENDINGS
from mindxtrain_assets.recipe.data import CID_SCHEME, Data

TRAINING, EVOLUTIONS = "_training.jsonl", "_evolutions.jsonl"
GOLDEN_PREFIX = "eval.golden/"
"""Before the name of each file of that key. dbt's stg_rows has it too."""
_STAMP = re.compile(r"(\d{4})(\d\d)(\d\d)_(\d\d)(\d\d)(\d\d)")
_WILDCARD = re.compile(r"[*?\[]")
_GIVE = "Give mindX's data/memory folder, or a file, folder or quoted glob of rows."


@dataclass(frozen=True)
class SourceFile:
    path: Path
    name: str
    """Relative to the source's root, so that a receipt holds no path of the machine."""
    agent: str


@dataclass(frozen=True)
class Gathered:
    """What a source's `gather` returns."""

    files: list[SourceFile]
    notes: list[str] = field(default_factory=list)
    origin: dict[str, Any] | None = None
    """Of a download: what the recipe `asked` for, and the commit or CID that it is `pinned_to`."""


def asked_for(data: Data) -> dict[str, Any]:
    return data.model_dump(mode="json", include={"source", *data.declaration.download_keys})


def written_at(name: str) -> datetime | None:
    """The time in a dream's file name. Modification times do not survive a copy, so they are not used."""
    if match := _STAMP.match(name.rpartition("/")[2]):
        try:
            return datetime.fromisoformat("{}-{}-{}T{}:{}:{}".format(*match.groups()))
        except ValueError:
            return None
    return None


def refuse_future(names: Iterable[str]) -> None:
    """Refuses a file dated in the future: it would stay the newest cycle, so that no real one is held out."""
    # A name has no time zone, and the earliest is 14 hours ahead.
    latest = f"{datetime.now(UTC) + timedelta(hours=15):%Y%m%d_%H%M%S}"
    if future := sorted(name for name in names if name.rpartition("/")[2] > latest and written_at(name)):
        raise InputError(f"{some(future)}: dated in the future. Rename it, move it away, or set this machine's clock.")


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
    return _below(root / "ltm" if (root / "ltm").is_dir() else root, *endings, *(f"{e}.gz" for e in endings))


def source_kind(path: Path) -> str:
    """What `--data PATH` means: dreams where it holds mindX's folders or dated files, else plain files."""
    if not path.is_dir():
        return "local"
    is_dreams = (path / "ltm").is_dir() or any(map(written_at, _dream_files(path, TRAINING, EVOLUTIONS)))
    return "mindx_dreams" if is_dreams else "local"


def _pattern(data: Data) -> Path | None:
    """`data.path`, where it is a glob and not the name of a file."""
    path = Path(str(data.path)).expanduser()
    return path if not data.declaration.has_dreams and _WILDCARD.search(str(path)) and not path.exists() else None


def _candidates(data: Data, root: Path, *endings: str) -> Iterator[str]:
    if (pattern := _pattern(data)) is None:
        return _below(root, *endings)
    matches = [Path(root, name) for name in glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)]  # noqa: PTH207
    # A pattern with an ending of its own, such as *.log, takes its files whatever they are called.
    named = ("",) if pattern.suffix and not _WILDCARD.search(pattern.suffix) else endings
    files = [str(path) for path in matches if not path.is_dir() and path.name.lower().endswith(named)]
    folders = (path for path in matches if path.is_dir())
    return iter({*files, *(str(Path(name)) for folder in folders for name in _below(folder, *endings))})


def dream_endings(data: Data) -> tuple[str, ...]:
    return (TRAINING, EVOLUTIONS) if data.include_evolutions else (TRAINING,)


def source_paths(data: Data, root: Path) -> Iterator[str]:
    if not root.is_dir():
        return iter([str(root)])
    if not data.declaration.has_dreams:
        return _candidates(data, root, *ENDINGS)
    return _dream_files(root, *dream_endings(data))


def _readable(text: str) -> str:
    return text if text.isascii() else os.fsencode(text).decode(errors="backslashreplace")


def unread_files(data: Data, root: Path) -> list[str]:
    """A note on the files of a local folder whose endings are not those of rows."""
    if data.declaration.has_dreams or not root.is_dir():
        return []
    others = {*_candidates(data, root, "")} - {*source_paths(data, root)}
    names = sorted(_readable(os.path.relpath(path, root)) for path in others)
    note = f"{len(names)} files are not JSON, Parquet, CSV or TSV by name, and were not read: {some(names)}"
    return [note] if names else []


def find_files(data: Data, root: Path) -> list[SourceFile]:
    paths = sorted(map(Path, source_paths(data, root)), key=lambda path: path.parts)
    if not paths and not data.declaration.has_dreams:
        what = "matches" if _pattern(data) else "holds"
        found = "".join(f" {note}." for note in unread_files(data, root))
        raise InputError(
            f"data.path: {data.path} {what} no JSONL, JSON, Parquet, CSV or TSV file.{found} Check the path."
        )
    if not paths:
        raise InputError(
            f"data.path: {root} holds no ltm/<agent>/*{TRAINING} file. Give mindX's data/memory folder, "
            "or set data.source=local for other files."
        )
    root = root if root.is_dir() else root.parent
    depth, own = len(root.parts), root.absolute().name

    def describe(path: Path) -> SourceFile:
        parts = path.parts[depth:]
        is_dream = data.declaration.has_dreams or written_at(parts[-1])
        agent = parts[-2] if len(parts) > 1 else own if is_dream else "local"
        return SourceFile(path, _readable("/".join(parts)), _readable(agent))

    return list(map(describe, paths))


def check_readable(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is not a readable file. Mend the link, or move it out of the data.")


def data_overrides(path: str) -> dict[str, str]:
    """The recipe keys that `--data PATH` sets."""
    if not path:
        raise InputError(f"--data is empty. {_GIVE}")
    if CID_SCHEME.match(path):
        return {"data.source": "lighthouse", "data.cid": path}
    return {"data.source": source_kind(Path(path).expanduser()), "data.path": path}


def data_root(data: Data) -> Path:
    """The file or folder of `data.path`. For a glob, the folder before its first wildcard."""
    root = Path(str(data.path)).expanduser()
    if pattern := _pattern(data):
        there = next((parent for parent in pattern.parents if parent.is_dir()), Path())
        rest = pattern.parts[len(there.parts) :]
        root = Path(there, *takewhile(lambda part: not _WILDCARD.search(part), rest))
    if not root.exists():
        raise InputError(f"data.path: {root} does not exist. {_GIVE}")
    return root


def gather(data: Data, *_: object) -> Gathered:
    """The files at `data.path`."""
    return Gathered(find_files(data, root := data_root(data)), unread_files(data, root))


def newest_dream(data: Data) -> Path | None:
    root = Path(str(data.path)).expanduser()
    if not (data.is_on_disk and data.declaration.has_dreams) or not root.is_dir():
        return None
    dreams = sorted(map(Path, _dream_files(root, TRAINING)))
    refuse_future(map(str, dreams))
    return max(dreams, key=lambda path: written_at(path.name) or datetime.min, default=None)
