"""Loads and calls the functions that a recipe names, and turns their faults into errors that quote no row."""

import inspect
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.user_code import load_users


def load_function(reference: str, key: str, *parameters: str) -> Callable[..., Any]:
    function: Callable[..., Any] = load_users(reference, key)
    try:
        inspect.signature(function).bind(*parameters)
    except (TypeError, ValueError):
        raise InputError(f"{key}: {reference} is not a function of ({', '.join(parameters)}). Name one.") from None
    return function


def call_users(name: str, subject: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """An exception's message may quote a row, so the error gives only its type and the line of the function."""
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)[1:2]
        where = "".join(f" at {Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        raise InputError(f"{name} raised {type(error).__name__}{where}, on {subject}. Mend it.") from None
