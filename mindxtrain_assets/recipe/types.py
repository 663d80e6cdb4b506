"""Value types that several recipe sections share."""

import os
import re
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.secrets import redact

_NAME = re.compile(r"\w[\w.+-]{0,99}")


class Section(Frozen):
    # Each key's docstring goes into the JSON Schema and the reference.
    model_config = ConfigDict(use_attribute_docstrings=True)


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


Public = Annotated[str, AfterValidator(_holds_no_secret)]
GenerationName = Annotated[str, AfterValidator(check_generation_name)]
PathText = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$"), AfterValidator(os.path.normpath)]
Text = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
