"""A search's contract, in TOML."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.models import Frozen, build
from mindxtrain_assets.core.text import decode
from mindxtrain_assets.recipe.types import PathText, Text

Scalar = bool | int | float | str


class Range(Frozen):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must not exceed high, and with log it must be above 0.")
        return self

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


Space = dict[str, Range | tuple[Scalar, ...]]


class Contract(Frozen):
    schema_version: Literal["1"] = "1"
    editable: PathText
    command: tuple[str, ...] = Field(min_length=1)
    metric: Text
    goal: Literal["min", "max"] = "min"
    seconds: float = Field(3600, gt=0, le=1e6)
    editor: Literal["nudge", "optuna"] | tuple[Text, ...] = "nudge"
    finish: tuple[str, ...] = ()
    seed: int = Field(0, ge=0, lt=2**31)
    space: Space = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_edit(self) -> Self:
        if not self.editor or not all(self.space.values()) or (self.editor == "optuna" and not self.space):
            raise ValueError("editor, or a list in [space], is empty. The optuna editor needs a [space].")
        if any("\0" in word for word in (*self.command, *self.finish, *self.editor)):
            raise ValueError("a command holds a zero byte. Remove it.")
        return self

    def is_better(self, value: float, champion: float) -> bool:
        return value < champion if self.goal == "min" else value > champion


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    try:
        return tomllib.loads(decode(path.read_bytes(), str(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend it.") from None


def read_contract(path: Path) -> Contract:
    return build(Contract, read_toml(path), f"{path} is not a valid contract; see docs/research.md")
