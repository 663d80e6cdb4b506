"""Bounds on one row, far above real use, so that a damaged file cannot exhaust time or memory."""

from typing import Any

from mindxtrain_assets.data.conversation import BadRow

MAX_CHARACTERS = 8_000_000
MAX_DEPTH = 100
MAX_TURNS = 5_000
TOO_DEEP = f"nested too deeply: over {MAX_DEPTH} levels"


def too_long() -> str:
    return f"longer than {MAX_CHARACTERS:,} characters; split it into several rows"


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        boxes = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if not boxes:
            return
        level = [inner for box in boxes for inner in box]
    raise BadRow(TOO_DEEP)
