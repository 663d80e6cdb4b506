"""Every source as a list of files on this machine, so that all go the same way from here."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.user_code import resolve
from mindxtrain_assets.data.reading.images import with_files_inline
from mindxtrain_assets.data.sources import (
    GOLDEN_PREFIX,
    Gathered,
    SourceFile,
    data_root,
    find_files,
    refuse_future,
    source_kind,
)
from mindxtrain_assets.recipe.data import Data


def check_source(data: Data) -> None:
    """Raises the mistakes that can be named without the network."""
    if data.image_folder and not Path(data.image_folder).is_dir():
        raise InputError(f"data.image_folder: {data.image_folder} is not a folder. Check the path.")
    if data.declaration.check:
        resolve(data.declaration.check)(data)


def _with_images(file: SourceFile, folder: Path, copy: Path) -> SourceFile:
    """Line for line, so that a row keeps its place."""
    if file.path.suffix != ".jsonl":
        return file
    with file.path.open("rb") as lines, copy.open("wb") as new:
        for line in lines:
            with suppress(ValueError, RecursionError):  # The reader says what is wrong with the line.
                line = json.dumps(with_files_inline(json.loads(line), folder)).encode() + b"\n"
            new.write(line)
    return replace(file, path=copy)


def gather(data: Data, work: Path, earlier: dict[str, Any] | None = None) -> Gathered:
    """Lists the source's files. Downloads go to `work`, and stay pinned as in the generation's `earlier` origin."""
    check_source(data)
    found: Gathered = resolve(data.declaration.gather)(data, work, earlier)
    refuse_future(file.name for file in found.files)
    if not data.image_folder or "image_folder" not in data.declaration.options:
        return found
    folder = Path(data.image_folder)
    return replace(found, files=[_with_images(f, folder, work / f"{n}.jsonl") for n, f in enumerate(found.files)])


def golden_files(data: Data, path: str) -> list[SourceFile]:
    """The files of `eval.golden`. They are read as the source's are, and known by their names' prefix."""
    if not Path(path).expanduser().exists():
        raise InputError(f"eval.golden: {path} does not exist. Give a file or folder of test rows.")
    try:
        own = data.model_copy(update={"source": source_kind(Path(path).expanduser()), "path": path})
        return [replace(file, name=f"{GOLDEN_PREFIX}{file.name}") for file in find_files(own, data_root(own))]
    except InputError as error:
        raise InputError(str(error).replace("data.path", "eval.golden")) from None
