"""The files that a generation read, and those in its source folder that it did not."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, MindxtrainError
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_file, walk_files
from mindxtrain_assets.data.bundles import Copy
from mindxtrain_assets.data.parsed import FILES
from mindxtrain_assets.data.reading.reader import ENDINGS
from mindxtrain_assets.data.sources import data_root, find_files, source_paths
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.recipe.data import Fields
from mindxtrain_assets.registry.audit.rows import fates
from mindxtrain_assets.registry.departed import source_now


def listing_of(run: RunFolder) -> dict[str, Any]:
    return dict(read_json(run.checked("dream_snapshot", f"snapshot/{FILES}")))


def files_read(run: RunFolder) -> list[dict[str, Any]]:
    """Each with its digest and size, and how many of its lines met each fate."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for line in fates(run):
        counts[line["file"]][line["fate"]] += 1
    return [file | {"fates": dict(counts[file["file"]])} for file in listing_of(run)["files"]]


def files_not_read(run: RunFolder) -> list[tuple[str, str]]:
    """What lies in the source folder today beside them, each with why it was not read."""
    if not run.recipe().data.is_on_disk:
        raise InputError("Its source is no folder on this machine.")
    root = data_root(data := source_now(run))
    read, taken = {file["file"] for file in listing_of(run)["files"]}, set(map(Path, source_paths(data, root)))

    def why(path: Path, name: str) -> str:
        if path in taken:
            return "it came after the generation had read its source"
        if any(part.startswith(".") for part in Path(name).parts):
            return "it is hidden"
        if data.declaration.has_dreams:
            return "it is not among the dreams that the recipe takes"
        return "data.path does not match it" if name.lower().endswith(ENDINGS) else "its ending is not that of rows"

    paths = {path.relative_to(root).as_posix(): path for path in (walk_files(root) if root.is_dir() else ())}
    return [(name, why(path, name)) for name, path in sorted(paths.items()) if name not in read]


def files_on_disk(home: Path) -> Iterator[tuple[Copy, str, Fields]]:
    """What the generations' source folders hold today, each with its name there. A folder that is gone gives none."""
    seen = set()
    for run in reversed(generations_in(home)):
        with suppress(MindxtrainError, OSError):
            if run.recipe().data.is_on_disk and (key := ((data := source_now(run)).path, data.fields)) not in seen:
                seen.add(key)
                for file in find_files(data, data_root(data)):
                    yield Copy(file.path, digest_file(file.path)), file.name, data.fields
