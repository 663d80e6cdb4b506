"""What a recipe from the network may not do. A test holds every key that takes free text against these lists."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.recipe.applicability import DEFAULTS
from mindxtrain_assets.recipe.load import revise
from mindxtrain_assets.recipe.methods import BUILT_IN_REWARDS
from mindxtrain_assets.recipe.schema import Recipe, is_under

PATHS = (
    "data.path", "data.image_folder", "autotune.use_plan", "train.import_checkpoint", "eval.regression.general_text",
)  # fmt: skip
NAMES_OR_PATHS = ("model.name", "data.hf_id", "data.dedupe.semdedup.model")
FIXED = {
    "train.env": "set environment variables",
    "model.trust_remote_code": "enable remote code",
    "eval.harness.run_unsafe_code": "run code",
    "eval.harness.include_path": "run code",
    "data.gateway": "name a destination",
    "publish.public": "name a destination",
    "publish.hf": "name a destination",
    "publish.lighthouse": "name a destination",
    "publish.mindx": "name a destination",
    "publish.on_promotion": "name a destination",
    "serve.on_promotion": "name a destination",
    "serve.register_as_fallback": "name a destination",
    "serve.tag": "name a destination",
}
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*|\w[\w-]*")


def _is_inside(path: Path, roots: Sequence[Path]) -> bool:
    return any(Path(os.path.realpath(path)).is_relative_to(root) for root in roots)


def _links_stay_inside(path: Path, roots: Sequence[Path]) -> bool:
    waiting, seen = [path], set()
    while waiting:
        if not _is_inside(each := waiting.pop(), roots):
            return False
        if (real := os.path.realpath(each)) not in seen:
            seen.add(real)
            for parent, folders, files in os.walk(real):
                waiting += (link for name in folders + files if (link := Path(parent, name)).is_symlink())
    return True


def _confined(key: str, text: str, roots: Sequence[Path]) -> str:
    """As an absolute path, since the run may start in another folder. A pattern counts as all that it could match."""
    path = Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111  (neither may raise)
    fixed = next(each for each in (path, *path.parents) if not re.search(r"[*?\[]", str(each)))
    if not (_links_stay_inside(fixed, roots) and _links_stay_inside(path, roots)):
        raise InputError(f"{key}: it, or a link in it, leads outside the roots. The operator adds one with --root.")
    return str(path)


def _faults(recipe: Recipe) -> Iterator[str]:
    flat = recipe.flat()
    for key, value in flat.items():
        what = next((what for section, what in FIXED.items() if is_under(key, section)), None)
        if what and value != DEFAULTS.get(key) and (key, value) != ("train.env", {}):
            yield f"{key}: a submitted recipe may not {what}. Remove it."
    if set(flat.get("train.method.rewards", ())) - set(BUILT_IN_REWARDS):
        yield f"train.method.rewards: a submitted recipe may not run code. Use {' or '.join(BUILT_IN_REWARDS)}."
    if any(not re.fullmatch(r"\w[\w-]*", task) or os.path.lexists(task) for task in recipe.eval.harness.tasks):
        yield "eval.harness.tasks: a submitted recipe names lm-eval's own tasks, not files."
    if recipe.train.cpu_throttle.nice_level < 0:
        yield "train.cpu_throttle.nice_level: a submitted recipe may not raise its priority. Use 0 or more."


def confine(recipe: Recipe, roots: Sequence[Path]) -> Recipe:
    if faults := list(_faults(recipe)):
        raise InputError("\n".join(faults))
    flat = recipe.flat()
    paths = [key for key in PATHS if flat.get(key)]
    for key in filter(flat.get, NAMES_OR_PATHS):
        if "\0" in flat[key]:
            raise InputError(f"{key}: holds a zero byte. Remove it.")
        paths += [key] * (not _HUB_ID.fullmatch(flat[key]) or os.path.lexists(flat[key]))
    return revise(recipe, {key: _confined(key, flat[key], roots) for key in paths})
