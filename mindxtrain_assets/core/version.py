"""The version that tells two builds apart."""

import os
from functools import cache
from pathlib import Path

from mindxtrain_assets import __version__
from mindxtrain_assets.core.hashing import digest_file, digest_listing

_SHIPPED = (".py", ".sql", ".yml", ".yaml", ".json", ".txt", ".html", ".css", ".js", ".sol", ".cpp", ".h")
_NOT_CODE = ("__pycache__", "recipes", "target", "logs")
"""A run carries its whole recipe, and dbt may have left the last two in a checkout."""


def code_identity(package: Path) -> str:
    """A digest of the package's files. A wheel has that of its checkout, and neither needs git."""
    files: dict[str, str] = {}
    for parent, folders, names in os.walk(package, followlinks=True):
        folders[:] = (name for name in folders if name not in _NOT_CODE and name[0] != ".")
        paths = (Path(parent, name) for name in names if name.endswith(_SHIPPED) and name[0] != ".")
        files |= {path.relative_to(package).as_posix(): digest_file(path) for path in paths}
    return digest_listing(files)[:12]


@cache
def build_version() -> str:
    """Such as `2.1.0+3f9a1c07be42`."""
    return f"{__version__}+{code_identity(Path(__file__).parents[1])}"
