"""The built-in contract `tune`: Optuna over a recipe's learning rate, warm-up and adapter scale."""

from pathlib import Path
from typing import Any

from mindxtrain_assets.clients.git import Git, author
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.extras.research.editors import as_toml
from mindxtrain_assets.extras.research.worktree import PLAIN
from mindxtrain_assets.recipe.load import revise
from mindxtrain_assets.recipe.schema import Recipe

NAME, VALIDATION_SHARE = "tune", 0.1
_LOCAL = (
    "data.path", "data.image_folder", "model.name", "data.dedupe.semdedup.model", "autotune.use_plan",
    "eval.harness.include_path", "eval.regression.general_text",
)  # fmt: skip
_CONTRACT = """\
editable = "settings.toml"
command = ["{{python}}", "-m", "mindxtrain_assets", "attempt", "recipe.yaml", "settings.toml"]
finish = ["{{python}}", "-m", "mindxtrain_assets", "attempt", "recipe.yaml", "settings.toml", "--finish"]
metric = "validation_loss"
goal = "min"
seconds = 86400
editor = "optuna"

[space]
"train.optimizer.lr" = {{ low = {low!r}, high = {high!r}, log = true }}
"train.schedule.warmup_ratio" = {{ low = 0.0, high = 0.3 }}
"""


def _from_anywhere(recipe: Recipe) -> dict[str, Any]:
    flat = recipe.flat()
    paths = {key: Path(flat[key]).expanduser() for key in _LOCAL if flat.get(key)}
    is_local = {"data.path": not recipe.data.is_remote}
    return {key: str(path.absolute()) for key, path in paths.items() if is_local.get(key, path.exists())}


def write_contract(root: Path, recipe: Recipe) -> Path:
    """In a repository of its own, named after the recipe. One that exists may have been edited, and stays."""
    if not recipe.train.method.imitates:
        raise InputError(
            f"tune scores by answer loss, which {recipe.train.method.kind} does not lower. Write a contract."
        )
    share = {"data.holdout.validation_share": recipe.data.holdout.validation_share or VALIDATION_SHARE}
    recipe = revise(recipe, _from_anywhere(recipe) | share)
    folder, flat = root / f"{NAME}-{digest_bytes(recipe.snapshot().encode())[:8]}", recipe.flat()
    git = Git(folder, author("mindxtrain", "research@mindxtrain.invalid"), PLAIN)
    if not ((folder / ".git").exists() and git.ask("rev-parse", "--verify", "-q", "HEAD")):
        lr, keys = recipe.train.optimizer.lr, ["train.optimizer.lr", "train.schedule.warmup_ratio"]
        contract = _CONTRACT.format(low=lr / 4, high=lr * 4)
        if alpha := flat.get("train.method.alpha"):
            keys.append("train.method.alpha")
            contract += f'"train.method.alpha" = {[max(1, alpha // 2), alpha, alpha * 2]}\n'
        write_atomic(folder / "recipe.yaml", recipe.snapshot())
        write_atomic(folder / "settings.toml", "".join(f"{as_toml(key, flat[key])}\n" for key in keys))
        write_atomic(folder / "contract.toml", contract)
        git("init", "--quiet")
        git("add", "--force", ".")
        git("commit", "--quiet", "--message", "The baseline")
    return folder / "contract.toml"
