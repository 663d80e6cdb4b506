"""The serving targets, one file each. A file's name is what `--to` takes, and its `TARGET` is the declaration."""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mindxtrain_assets.release.serving.target import ServingTarget

NAMES = tuple(module.name for module in iter_modules(__path__))
"""Known without importing any of them, so that `--help` stays instant."""


def target_named(name: str) -> "type[ServingTarget]":
    return import_module(f"{__name__}.{name}").TARGET
