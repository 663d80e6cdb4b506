"""Finds a recipe by path or built-in name, applies overrides and validates the result."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import decode, suggest
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.recipe.validation import validate
from mindxtrain_assets.recipe.yaml_tree import Location, YamlTree

BUILT_IN = Path(__file__).parent.parent / "recipes"
DEFAULT_RECIPE = "quickstart"


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.yaml"))


def built_in_path(name: str) -> Path:
    names = built_in_names()
    if name not in names:
        raise InputError(
            f"{name}: no such recipe file or built-in recipe.{suggest(name, names)} "
            "`mindxtrain init --list` names the built-in ones."
        )
    return BUILT_IN / f"{name}.yaml"


def override_texts(overrides: Mapping[str, Any] | Sequence[str]) -> tuple[str, ...]:
    """What Python gave, as `--set` takes it."""
    if isinstance(overrides, Mapping):
        return tuple(f"{key}={json.dumps(v, ensure_ascii=False, default=str)}" for key, v in overrides.items())
    return (overrides,) if isinstance(overrides, str) else tuple(overrides)


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """`dotted.key=value` pairs. Lists, mappings, quotes and null read as in YAML; the rest is plain text."""
    parsed = {}
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals or not all(key.split(".")):
            raise InputError(f"--set {redact(override)}: write dotted.key=value, as in data.max_samples=320.")
        is_yaml = text in ("null", "~") or text.startswith(("[", "{", '"', "'"))
        parsed[key] = YamlTree(text, f"--set {key}").value if is_yaml else text
    return parsed


def _assign(tree: dict[str, Any], dotted: str, value: Any) -> None:
    *parents, leaf = dotted.split(".")
    for depth, parent in enumerate(parents, 1):
        if tree.get(parent) is None:
            tree[parent] = {"kind": "lora"} if parents[:depth] == ["train", "method"] else {}
        tree = tree[parent]
        if not isinstance(tree, dict):
            raise InputError(f"--set {dotted}: {'.'.join(parents[:depth])} is a value and has no keys.")
    tree[leaf] = value


def parse_recipe(text: str, name: str, overrides: Mapping[str, Any] | None = None) -> Recipe:
    document = YamlTree(text, name)
    if not isinstance(document.value, dict):
        raise InputError(f"{name}: a recipe is a YAML mapping with meta, model and data. See `mindxtrain init`.")
    for key, value in (overrides or {}).items():
        _assign(document.value, key, value)

    def place(at: Location) -> str:
        for key in overrides or {}:
            parts = tuple(key.split("."))
            if at[: len(parts)] == parts or (parts[: len(at)] == at and at not in document.lines):
                return "override"
        while at and at not in document.lines:
            at = at[:-1]
        return f"{name}:{document.lines.get(at, 1)}"

    return validate(document.value, place)


@lru_cache(maxsize=64)
def _as_written(text: str, name: str) -> Recipe:
    """Every step of a run reads its snapshot."""
    return parse_recipe(text, name)


def load_recipe(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    path = Path(source).expanduser()
    if not path.is_file():
        path = built_in_path(str(source))
    text = decode(path.read_bytes(), str(source))
    return parse_recipe(text, str(source), overrides) if overrides else _as_written(text, str(source))


def revise(recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
    return parse_recipe(recipe.snapshot(), "recipe", overrides)
