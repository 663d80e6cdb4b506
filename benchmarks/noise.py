"""How well data.noise finds the answers in which a noisy file differs from its clean copy. It trains no model."""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.report import table
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.metrics.calls import tools_in
from mindxtrain_assets.metrics.exchanges import exchanges
from mindxtrain_assets.recipe.data import Fields
from mindxtrain_assets.stages.packed_shards.doubts import doubted_answers


def rows_in(path: Path) -> list[Any]:
    return [
        read.conversation | {"row_id": str(number), "agent": "", "first_seen": None, "sources": [{}]}  # type: ignore[operator]
        for number, read in enumerate(read_rows(path, fields=Fields(guess=True)))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.noise", description=__doc__)
    parser.add_argument("clean", type=Path)
    parser.add_argument("noisy", type=Path, help="line for line")
    options = parser.parse_args()
    clean, lines = rows_in(options.clean), []
    for name, rows in (("clean", clean), ("noisy", rows_in(options.noisy))):
        doubted = {(each["row_id"], each["answer"]) for each in doubted_answers(rows) or ()}
        kinds: dict[str, list[bool]] = {"right": [], "wrong tool": [], "wrong otherwise": []}
        for row, true_row in zip(rows, clean, strict=True):
            for number, (own, true) in enumerate(zip(exchanges(row), exchanges(true_row), strict=True), 1):
                wrong = "wrong otherwise" if tools_in(own.calls) == tools_in(true.calls) else "wrong tool"
                kinds["right" if own.text == true.text else wrong].append((row["row_id"], number) in doubted)
        lines += [
            [name, kind, len(own), f"{sum(own)} ({sum(own) / len(own):.0%})"] for kind, own in kinds.items() if own
        ]
    print(table(["File", "Answer", "Answers", "Doubted"], lines))


if __name__ == "__main__":
    main()
