"""YAML as a tree of text, with the line of every key.

YAML's own typing reads `1e-4` as text, `2026-05-16` as a date and `20260516_113942` as a number. Here every
scalar but null stays text, and the schema gives it its type.
"""

import re
from typing import Any

import yaml

from mindxtrain_assets.core.errors import InputError

Location = tuple[str | int, ...]
MAX_VALUES = 10_000
MAX_DEPTH = 20
# Where YAML needs a plain one: in the indentation, around a key's colon, or ending a bare value.
_SPACE = "[\u00a0\u2000-\u200b\u202f\u3000]"
_ODD_SPACE = re.compile(rf"^[ -]*(?:[\w.]+(?::(?: +[\w./-]*)?)?)? *{_SPACE}(?:(?<![\w./-].)|(?=[ :]|$))", re.MULTILINE)


class YamlTree:
    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.lines: dict[Location, int] = {}
        self._values = 0
        if odd := _ODD_SPACE.search(text):
            line, code = text.count("\n", 0, odd.end()) + 1, ord(odd.group()[-1])
            raise InputError(
                f"{name}:{line}: has a no-break or other special space (U+{code:04X}), as text copied from a web page "
                "does. Replace it with a plain space."
            )
        try:
            node = yaml.compose(text, Loader=yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(
                f"{name}:{line}: not valid YAML: {error.problem}. Check indentation (spaces only) and quotes."
            ) from None
        except (yaml.YAMLError, RecursionError):
            raise InputError(f"{name}: not YAML text. Give a recipe such as `mindxtrain init` writes.") from None
        self.value = None if node is None else self._read(node, (), 0)

    def _read(self, node: yaml.Node, at: Location, depth: int) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or depth > MAX_DEPTH:
            raise self._error(node, "too large or too deeply nested for a recipe. Check its aliases.")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise self._error(node, f"the tag {node.tag} is not supported. Write a plain value.")
        if isinstance(node, yaml.MappingNode):
            return self._read_mapping(node, at, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*at, index), depth + 1) for index, item in enumerate(node.value)]
        return None if node.tag.endswith(":null") else node.value

    def _read_mapping(self, node: yaml.MappingNode, at: Location, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be a plain word.")
            if key.tag.endswith(":merge"):
                for part in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(part, yaml.MappingNode):
                        raise self._error(key, "<< must refer to a mapping.")
                    merged = self._read(part, at, depth) | merged
                continue
            here = (*at, key.value)
            if key.value in own:
                dotted = ".".join(map(str, here))
                raise self._error(key, f"{dotted} is already set on line {self.lines[here]}. Keep one.")
            self.lines[here] = key.start_mark.line + 1
            own[key.value] = self._read(value, here, depth)
        return merged | own

    def _error(self, node: yaml.Node, message: str) -> InputError:
        return InputError(f"{self.name}:{node.start_mark.line + 1}: {message}")
