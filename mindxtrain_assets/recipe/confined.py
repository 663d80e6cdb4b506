"""Holds the paths of a recipe from the network inside the operator's roots, when it arrives and while it runs."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.recipe.schema import Recipe

PATHS = (
    "data.path", "data.image_folder", "autotune.use_plan", "train.import_checkpoint", "eval.regression.general_text",
    "eval.golden",
)  # fmt: skip
NAMES_OR_PATHS = ("model.name", "data.hf_id", "data.dedupe.semdedup.model")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*|\w[\w-]*")


def _outside(key: str) -> InputError:
    return InputError(f"{key}: it, or a link in it, leads outside the roots. The operator adds one with --root.")


def _is_inside(path: Path, roots: Sequence[Path]) -> bool:
    return any(Path(os.path.realpath(path)).is_relative_to(root) for root in roots)


def _links_stay_inside(path: Path, roots: Sequence[Path]) -> bool:
    waiting, seen = [path], set()
    while waiting:
        if not _is_inside(each := waiting.pop(), roots):
            return False
        if (real := os.path.realpath(each)) not in seen and os.path.isdir(real):  # noqa: PTH112  (it may not raise)
            seen.add(real)
            with os.scandir(real) as entries:
                waiting += [Path(entry) for entry in entries if entry.is_symlink() or entry.is_dir()]
    return True


def confined_path(key: str, text: str, roots: Sequence[Path]) -> str:
    """A pattern counts as all that it could match."""
    if "\0" in text:
        raise InputError(f"{key}: holds a zero byte. Remove it.")
    path = Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111  (neither may raise)
    fixed = next(each for each in (path, *path.parents) if not re.search(r"[*?\[]", str(each)))
    if not all(_links_stay_inside(each, roots) for each in {fixed, path}):
        raise _outside(key)
    return str(path)


def confined_paths(recipe: Recipe, roots: Sequence[Path]) -> dict[str, str]:
    """Each key that names a path, with that path made absolute, since the run may start in another folder."""
    flat = recipe.flat()
    named = filter(flat.get, NAMES_OR_PATHS)
    keys = [*filter(flat.get, PATHS), *(k for k in named if not _HUB_ID.fullmatch(flat[k]) or os.path.lexists(flat[k]))]
    return {key: confined_path(key, flat[key], roots) for key in keys}


def copy_inside(source: Path, target: Path, roots: Sequence[Path]) -> Path:
    """Asks where the open file lies, which no link that comes and goes can change. Without /proc, asks of its path."""
    with source.open("rb") as file:
        opened = Path(f"/proc/self/fd/{file.fileno()}")
        if not _is_inside(opened if opened.exists() else source, roots):
            raise _outside("data.path")
        with target.open("xb") as copy:
            shutil.copyfileobj(file, copy)
    return target
