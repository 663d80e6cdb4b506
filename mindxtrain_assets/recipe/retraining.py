"""The `watch`, `incremental` and `gate` sections."""

from typing import Literal

from pydantic import Field

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.recipe.types import Count


class Watch(Frozen):
    interval_seconds: Count = 30
    quiet_seconds: int = Field(600, ge=0)
    min_new_rows: Count = 32
    max_attempts: Count = 3
    retry_seconds: int = Field(300, ge=0)


class Incremental(Frozen):
    start: Literal["champion", "base"] = "champion"
    replay_ratio: float = Field(0.5, ge=0, le=100)
    max_replay_rows: int = Field(256, ge=0)
    lr_scale: float = Field(0.5, gt=0)


class Gate(Frozen):
    promote: Literal["watch", "always", "never"] = "watch"
    confidence: float = Field(0.95, ge=0.5, lt=1)
    min_prompts: int = Field(8, ge=2)
    max_prompts: int = Field(96, ge=2)
    require_prompt_use: bool = True
