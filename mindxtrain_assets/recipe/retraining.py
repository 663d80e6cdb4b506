"""The `watch`, `incremental` and `gate` sections."""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat

from mindxtrain_assets.recipe.governance import Boardroom, Classroom, Dojo
from mindxtrain_assets.recipe.types import OPTIONAL, Count, Section, Text


class Watch(Section):
    interval_seconds: Count = 30
    """Between ticks; Dagster's least is 5."""
    quiet_seconds: int = Field(600, ge=0)
    """How long no file may have changed."""
    max_wait_seconds: int = Field(3600, ge=0)
    """The longest wait for that, since a log that is in use never falls quiet."""
    min_new_rows: Count = 32
    """Distinct rows that the champion has not read."""
    max_attempts: Count = 3
    """Runs of one generation."""
    retry_seconds: int = Field(300, ge=0)
    """The wait before the second run, which then doubles."""


class Incremental(Section):
    start: Literal["champion", "relearn", "base"] = "champion"
    """Where training starts. `relearn` is the base, with the champion's rows added to the source's; `base` takes the
    source's alone."""
    from_project: Text | None = None
    """Another `meta.project`, whose champion stands in until this project has promoted a generation."""
    replay_ratio: float = Field(0.5, ge=0, le=100)
    """Old rows for each new one."""
    max_replay_rows: int = Field(256, ge=0)
    """The most old rows."""
    lr_scale: float = Field(0.5, gt=0)
    """Multiplies the learning rate when continuing."""


class Gate(Section):
    promote: Literal["watch", "always", "never"] = "watch"
    """Which runs promote a better generation; `watch` is the sensor's."""
    canary_share: Annotated[float, OPTIONAL] = Field(0, ge=0, le=0.9)
    """Above 0, such a run does not promote: its generation becomes a [canary](gateway.md#a-canary) for this share of
    the users."""
    confidence: float = Field(0.95, ge=0.5, lt=1)
    """Of each interval."""
    min_prompts: int = Field(8, ge=2)
    """The fewest for a verdict."""
    max_prompts: int = Field(96, ge=2)
    """The most new prompts, and the most hold-out prompts, to score."""
    metric: Annotated[Text | None, OPTIONAL] = None
    """That of the [main test](retraining.md#the-main-test), such as `judge` or `answer_loss`. Null is the task's."""
    floors: Annotated[dict[Text, FiniteFloat], OPTIONAL] = Field(default_factory=dict)
    """The least that a figure may be, such as `{right_arguments: 0.9}`. Where lower is better, it is the most."""
    require_prompt_use: bool = True
    """Turn it off for data whose answers do not depend on the prompt."""
    classroom: Classroom | None = None
    """Also requires [recall of the trained rows](governance.md)."""
    boardroom: Boardroom | None = None
    """Also requires a board's approval."""
    dojo: Dojo | None = None
    """Settles the board's disputes, which otherwise refuse."""

    @property
    def is_reviewed(self) -> bool:
        return bool(self.classroom or self.boardroom)
