"""Value types that several recipe sections share."""

import os
import re
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field

from mindxtrain_assets.core.errors import InputError, StageError
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.secrets import redact

_NAME = re.compile(r"\w[\w.+-]{0,99}")


class UndeclaredKey(StageError):
    """A stage has read a key that its copy of the recipe lacks."""


class Section(Frozen):
    __slots__ = ("_restricted_at",)
    # Each key's docstring goes into the JSON Schema and the reference.
    model_config = ConfigDict(use_attribute_docstrings=True)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in type(self).__pydantic_fields__:
                key = f"{getattr(self, '_restricted_at', '')}{name}"
                raise UndeclaredKey(f"The stage reads the recipe key {key}. Add that to the stage's settings.")
            return super().__getattr__(name)


def check_generation_name(name: str) -> str:
    """A generation names a folder and a partition, and Dagster checks neither."""
    if not _NAME.fullmatch(name) or ".." in name or len(name.encode()) > 200:
        raise InputError(
            f"{name!r} cannot name a generation. Use up to 100 letters, digits, '_', '-', '+' and single "
            "dots, starting with a letter or digit."
        )
    return name


def _holds_no_secret(text: str) -> str:
    if redact(text) != text:
        raise ValueError("holds a credential, and the recipe is stored in the receipt. Remove it here.")
    return text


def _names_code(text: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", text):
        raise ValueError("does not name code. Write package.module:name.")
    return text


Public = Annotated[str, AfterValidator(_holds_no_secret)]
GenerationName = Annotated[str, AfterValidator(check_generation_name)]
PathText = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$"), AfterValidator(os.path.normpath)]
Text = Annotated[str, Field(min_length=1)]
CodeReference = Annotated[str, AfterValidator(_names_code)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
CodeReferences = Annotated[tuple[CodeReference, ...], Field(exclude_if=lambda references: not references)]
"""Left out of the stored recipe and of cache keys while empty, so that those of earlier releases stay the same."""


def _is_unset(value: Any) -> bool:
    return not value


OPTIONAL = Field(exclude_if=_is_unset)
"""Marks a key that is off by default. While it is, it is left out in the same way."""
