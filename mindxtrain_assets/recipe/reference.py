"""The recipe's JSON Schema and its reference page, both generated from the models."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mindxtrain_assets.recipe.schema import Recipe

Schema = dict[str, Any]
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_TYPES = {"string": "text", "integer": "whole number", "boolean": "true, false", "array": "list", "object": "mapping"}
_HEAD = """\
# Recipe reference

Every key of a [recipe](recipes.md). `make docs` generates this page from the models in `mindxtrain_assets/recipe/`.
"""


def json_schema() -> Schema:
    schema = Recipe.model_json_schema()
    del schema["$defs"]["Train"]["properties"]["method"]["discriminator"]  # An OpenAPI keyword.
    # An editor reads 20260516 as a number; mindxtrain reads it as text.
    schema["$defs"]["Meta"]["properties"]["run_name"]["type"] = ["string", "number"]
    schema["$defs"]["Train"]["properties"]["env"]["additionalProperties"]["type"] = ["string", "number"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "mindxtrain recipe"}


def _options(node: Schema) -> list[Schema]:
    return list(node.get("anyOf") or node.get("oneOf") or [node])


def _allowed(node: Schema) -> str:
    if "enum" in node or "const" in node:
        return ", ".join(map(str, node.get("enum") or [node["const"]]))
    bounds = " and ".join(f"{sign} {node[key]:g}" for key, sign in _BOUNDS.items() if key in node)
    return f"{_TYPES.get(node.get('type', 'object'), node.get('type'))} {bounds}".strip()


def _shown(value: Any) -> str:
    text = json.dumps(value).replace('"', "")
    return f"`{text}`" if text else "empty"


def _rows(section: Schema, models: Schema, prefix: str) -> Iterator[str]:
    for name, node in section["properties"].items():
        options = _options(node.get("items", node))
        inner = [models[option["$ref"].rpartition("/")[2]] for option in options if "$ref" in option]
        if not inner or "description" in node:
            default = _shown(node.get("default", {})) if name not in section.get("required", ()) else "required"
            allowed = ", ".join(dict.fromkeys(map(_allowed, _options(node))))
            yield f"| `{prefix}{name}` | {default} | {allowed} | {' '.join(node.get('description', '').split())} |"
        if len(inner) == 1:
            yield from _rows(inner[0], models, f"{prefix}{name}.")


def _table(title: str, rows: Iterator[str]) -> str:
    return "\n".join([f"\n{title}\n", "| Key | Default | Allowed | Meaning |", "|---|---|---|---|", *rows, ""])


def reference() -> str:
    schema = Recipe.model_json_schema()
    models, page = schema["$defs"], _HEAD
    for name, node in schema["properties"].items():
        page += _table(f"## {name}", _rows({"properties": {name: node}}, models, ""))
    page += "\n## train.method\n"
    kinds_by_rows = defaultdict(list)
    for option in _options(models["Train"]["properties"]["method"]):
        method = models[option["$ref"].rpartition("/")[2]]
        kind = _allowed(method["properties"].pop("kind"))
        kinds_by_rows[tuple(row for row in _rows(method, models, "") if "`adapter." not in row)].append(kind)
    for rows, kinds in kinds_by_rows.items():
        title = f"### {', '.join(kinds)}"
        page += _table(title, iter(rows)) if rows else f"\n{title}\n\nNo other key.\n"
    return page + "\n`adapter` takes the keys of `lora`.\n"
