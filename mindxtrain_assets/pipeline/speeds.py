"""How fast a whole model trains, as the last probe found. `run --dry-run` goes by it."""

from pathlib import Path

from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.recipe.schema import Recipe


class Speed(Frozen):
    tokens_per_s: float
    """Of one process, with a shared prefix counted once."""
    measured_on: str
    pack_tokens: int


def _key(recipe: Recipe) -> str:
    train = recipe.train
    parts = (recipe.model, recipe.hardware, train.method, train.cpu_throttle)
    switches = [train.precision, train.backend, train.gradient_checkpointing, recipe.data.packing]
    return digest_json([*(part.model_dump(mode="json") for part in parts), *switches])


def remember_speed(cache: Path, recipe: Recipe, speed: Speed) -> None:
    Memo(cache, "speeds", 1).put({_key(recipe): speed.model_dump_json().encode()})


def recalled_speed(cache: Path, recipe: Recipe) -> Speed | None:
    """It creates no file."""
    memo = Memo(cache, "speeds", 1)
    found = memo.get([_key(recipe)]) if memo.path.is_file() else {}
    return next(map(Speed.model_validate_json, found.values()), None)
