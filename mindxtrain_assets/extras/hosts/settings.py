"""The variables that the host commands need."""

import os
import re
import shutil

from mindxtrain_assets.core.errors import InputError

REPOSITORY = r"\w[\w-]*/(?!\.+$)[\w.-]+"
BRANCH = r"(?!.*\.\.)\w[\w./-]*"
IMAGE = r"\w[\w./:@-]*"
CONTAINER = "rocm/primus:v26.2"


def setting(name: str, pattern: str, what: str, default: str = "", given: str = "") -> str:
    """Each goes into a command or an address, so it must have its form."""
    if not re.fullmatch(pattern, value := given or os.environ.get(name, "").strip() or default, re.ASCII):
        raise InputError(f"{f'{given!r} will not do' if given else f'{name} is missing or wrong'}. Give {what}.", 2)
    return value


def need_programs(*names: str) -> None:
    if missing := [name for name in names if not shutil.which(name)]:
        raise InputError(f"{missing[0]} is not on PATH. Install it.", 2)
