"""The job that mindX may recommend for when the API starts."""

import os
import time
from pathlib import Path

from pydantic import BaseModel

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.models import read_model
from mindxtrain_assets.core.text import is_on


class Recommendation(BaseModel):
    recommend: bool = False
    ts: float = 0
    ttl_s: float = 3600
    recipe: str | None = None


def recommended_recipe() -> str | None:
    if not is_on("MINDXTRAIN_AUTOSTART"):
        return None
    root = Path(os.environ.get("MINDXTRAIN_MINDX_ROOT") or "~/mindX")
    path = Path(
        os.environ.get("MINDXTRAIN_SEA_DECISION") or root / "data" / "training_recommendation.json"
    ).expanduser()
    advice = read_model(Recommendation, path, "training recommendation")
    if not advice.recommend or time.time() > advice.ts + advice.ttl_s:
        raise InputError(f"{path} does not recommend training, or has expired.")
    if not (recipe := advice.recipe or os.environ.get("MINDXTRAIN_AUTOSTART_RECIPE")):
        raise InputError(f"{path} names no recipe. Set MINDXTRAIN_AUTOSTART_RECIPE.")
    return recipe
