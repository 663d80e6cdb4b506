"""Places a generation's assets in columns, by the inputs that their records name."""

from collections.abc import Mapping
from dataclasses import dataclass

from mindxtrain_assets.provenance.record import Record

WIDTH, HEIGHT, ACROSS, DOWN = 190, 40, 230, 62


@dataclass(frozen=True)
class Box:
    name: str
    digest: str
    x: int
    y: int


def lay_out(records: Mapping[str, Record]) -> tuple[list[Box], list[tuple[Box, Box]]]:
    """Top to bottom. An edge is left out where a longer path says the same."""
    above: dict[str, set[str]] = {}
    depth: dict[str, int] = {}
    boxes: dict[str, Box] = {}
    edges = []
    for name, record in records.items():
        inputs = set(record.cache_key.inputs) & above.keys()
        implied = {far for near in inputs for far in above[near]}
        above[name], level = inputs | implied, max((depth[source] + 1 for source in inputs), default=0)
        boxes[name] = Box(name, record.digest, 5 + ACROSS * list(depth.values()).count(level), 5 + DOWN * level)
        depth[name] = level
        edges += [(boxes[source], boxes[name]) for source in sorted(inputs - implied)]
    return list(boxes.values()), edges
