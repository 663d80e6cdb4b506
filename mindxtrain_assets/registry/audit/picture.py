"""Places a generation's assets one below the other, with an arrow from each input that its record names."""

from collections.abc import Mapping
from dataclasses import dataclass

from mindxtrain_assets.provenance.record import Record

WIDTH, HEIGHT, DOWN = 190, 40, 62


@dataclass(frozen=True)
class Box:
    name: str
    digest: str
    y: int


@dataclass(frozen=True)
class Arrow:
    source: Box
    target: Box

    @property
    def path(self) -> str:
        """Straight down to a neighbour. To any other it bends out to the right, so that it passes behind no box."""
        if (span := (self.target.y - self.source.y) // DOWN) == 1:
            return f"M{WIDTH // 2} {self.source.y + HEIGHT}V{self.target.y}"
        start, end, out = self.source.y + HEIGHT * 3 // 4, self.target.y + HEIGHT // 4, WIDTH + 25 * span
        return f"M{WIDTH} {start}C{out} {start} {out} {end} {WIDTH} {end}"

    @property
    def head(self) -> str:
        if self.target.y - self.source.y == DOWN:
            return f"M{WIDTH // 2} {self.target.y}l-4 -8h8z"
        return f"M{WIDTH} {self.target.y + HEIGHT // 4}l8 -5v8z"


def lay_out(records: Mapping[str, Record]) -> tuple[list[Box], list[Arrow]]:
    """An arrow is left out where a longer path says the same."""
    above: dict[str, set[str]] = {}
    boxes = {name: Box(name, record.digest, 1 + DOWN * number) for number, (name, record) in enumerate(records.items())}
    arrows = []
    for name, record in records.items():
        inputs = set(record.cache_key.inputs) & above.keys()
        implied = {far for near in inputs for far in above[near]}
        above[name] = inputs | implied
        arrows += [Arrow(boxes[source], boxes[name]) for source in sorted(inputs - implied)]
    return list(boxes.values()), arrows
