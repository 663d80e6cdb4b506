"""What training must know of its rows beside their tokens."""

import json
from collections.abc import Container
from pathlib import Path

from pydantic_core import from_json

from mindxtrain_assets.core.row_lines import TEXT, lines_in
from mindxtrain_assets.model.encoding.tool_template import uses_tools


def has_tools(rows: Path) -> bool:
    return any(b'"tool' in line and uses_tools(json.loads(line)) for line in lines_in(rows))


def recent_rows(rows: Path, trained: Container[str]) -> list[str]:
    """The ids of the new rows of each agent's newest dream. Rows without a date are never recent."""
    newest: dict[str, tuple[str, list[str]]] = {}
    for row in (from_json(line.partition(TEXT)[0] + b"}") for line in lines_in(rows)):
        if row["first_seen"] and not row["is_learned"] and row["row_id"] in trained:
            if row["first_seen"] > newest.get(row["agent"], ("",))[0]:
                newest[row["agent"]] = row["first_seen"], []
            if row["first_seen"] == newest[row["agent"]][0]:
                newest[row["agent"]][1].append(row["row_id"])
    return sorted(row_id for _, own in newest.values() for row_id in own)
