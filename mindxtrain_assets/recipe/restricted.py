"""A copy of a recipe that holds only the keys that a stage declared."""

from collections.abc import Collection
from typing import TypeVar

from mindxtrain_assets.recipe.types import Section

S = TypeVar("S", bound=Section)


def restricted(section: S, keys: Collection[str], prefix: str = "") -> S:
    """`keys` are dotted keys or whole sections. Reading any other key of the copy raises UndeclaredKey."""
    copy = section.model_copy()
    for name, value in section:
        key = f"{prefix}{name}"
        if key in keys:
            continue
        if isinstance(value, Section):
            vars(copy)[name] = restricted(value, keys, f"{key}.")
        else:
            del vars(copy)[name]
    object.__setattr__(copy, "_restricted_at", prefix)
    return copy
