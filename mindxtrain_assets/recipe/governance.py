"""The optional steps of the `gate` section."""

from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from mindxtrain_assets.recipe.types import Count, Section, Share, Text

Role = Literal["advocate", "critic", "analyst", "devils_advocate", "expert", "generalist"]
Preset = Literal["classic_triad", "full_board", "devils_court", "peer_review"]
_PRESETS: dict[Preset, tuple[Role, ...]] = {
    "classic_triad": ("advocate", "critic", "analyst"),
    "full_board": get_args(Role),
    "devils_court": ("advocate", "devils_advocate", "critic", "analyst"),
    "peer_review": ("expert", "expert", "generalist"),
}


class Classroom(Section):
    inquiries: Count = 4
    """Trained questions to ask, before and after."""
    min_delta: float = Field(0, ge=0, le=1)
    """The least rise in recall."""
    judge_model: Text | None = None
    """Compares each pair of answers. Null is the [chat backend](governance.md#the-judges-server); `none` is none."""


class Member(Section):
    id: Text
    """Names its ballot."""
    role: Role = "generalist"
    """How it is asked to judge."""
    model: Text | None = None
    """Null is the board's."""


class Boardroom(Section):
    preset: Preset = "classic_triad"
    """The roles, unless `members` names them."""
    members: tuple[Member, ...] = Field((), max_length=99)
    """Each has the three keys below."""
    model: Text | None = None
    """Null is `MINDXTRAIN_CHAT_MODEL`, or else llama3.2."""
    quorum: Share = 0.5
    """Of the members, who must approve or reject."""

    @model_validator(mode="after")
    def _one_seat_each(self) -> Self:
        if len({member.id for member in self.members}) < len(self.members):
            raise ValueError("two members have one id. Give each its own.")
        return self

    @property
    def seats(self) -> tuple[Member, ...]:
        return self.members or tuple(
            Member(id=f"{role}-{n}", role=role) for n, role in enumerate(_PRESETS[self.preset])
        )


class Dojo(Section):
    size: int = Field(3, ge=1, le=99)
    """Judges; becomes the nearest prime from 3 up."""
    model: Text | None = None
    """Null is `MINDXTRAIN_JUDGE_MODEL`, or else llama3.2."""
