"""What the pipeline commands share: resolve a recipe, materialize a selection, copy a result out."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import replacing
from mindxtrain_assets.core.hashing import digest_directory
from mindxtrain_assets.core.home import home
from mindxtrain_assets.data.gather import check_source, golden_files
from mindxtrain_assets.data.sources import data_overrides, data_root, find_files, refuse_future
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.recipe.applicability import refuse_unsupported
from mindxtrain_assets.recipe.load import load_recipe, parse_overrides
from mindxtrain_assets.recipe.schema import ATTEMPT_DIFF, Recipe
from mindxtrain_assets.recipe.types import check_generation_name


def resolve(
    source: str,
    overrides: Sequence[str] | None = None,
    data: str | None = None,
    name: str | None = None,
    flags: Mapping[str, Any] | None = None,
) -> Recipe:
    """`flags` are recipe keys that a command's own options set; None leaves a key alone."""
    changes = ({} if data is None else data_overrides(data)) | parse_overrides(overrides or [])
    if name is not None:
        changes["meta.run_name"] = check_generation_name(name)
    if diff := os.environ.get(ATTEMPT_DIFF):
        changes["meta.attempt_diff"] = Path(diff).read_bytes().decode(errors="backslashreplace")
    return load_recipe(source, changes | {key: value for key, value in (flags or {}).items() if value is not None})


def folder_of(recipe: Recipe) -> RunFolder:
    return RunFolder(home(), recipe.meta.run_name)


def check_inputs(recipe: Recipe) -> None:
    """The mistakes that can be named at once, before a generation exists."""
    refuse_unsupported(recipe)
    check_source(recipe.data)
    if recipe.eval.golden:
        golden_files(recipe.data, recipe.eval.golden)
    if recipe.data.is_on_disk:
        refuse_future(file.name for file in find_files(recipe.data, data_root(recipe.data)))


def make(
    recipe: Recipe, until: str = "release", only: Sequence[str] = (), cluster: Path | None = None
) -> dict[str, bool]:
    if not only:
        check_inputs(recipe)
    from mindxtrain_assets.graph.launch import materialize

    return materialize(home(), recipe, until, only, cluster)


def export_folder(source: Path, target: Path) -> None:
    """Copies a folder to where 1.x would have written it, unless something else is there."""
    if target.exists():
        if target.is_dir() and digest_directory(target) == digest_directory(source):
            return
        raise InputError(f"{target} exists and holds other files. Move it away; the result is in {source}.")
    with replacing(target) as partial:
        shutil.copytree(source, partial)
