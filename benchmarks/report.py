"""Trial results as Markdown tables."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

Runs = list[dict[str, Any]]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in [header, ["---"] * len(header), *rows])


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, then the least and the most."""
    if not values:
        return "not measured"
    ends = f" ({min(values):.{digits}f} to {max(values):.{digits}f})" if len(values) > 1 else ""
    return f"{median(values):.{digits}f}{ends}"


def rates(runs: Runs) -> list[float]:
    return [run["rows"] / run["seconds"] for run in runs]


def comparison(trainers: dict[str, Runs], bound: float | None = None) -> str:
    """Our trainer comes first."""
    ours = median(rates(next(iter(trainers.values()))))
    rows = [
        (
            name,
            f"{len(runs)} of {runs[0]['rows']} rows",
            spread(rates(runs)),
            f"{ours / median(rates(runs)):.1f}×",
            spread([run["peak_gb"] for run in runs]),
            spread([run["loss"] for run in runs if "loss" in run], 4),
            f"{median(rates(runs)) / bound:.0%}" if bound else "not measured",
        )
        for name, runs in trainers.items()
    ]
    return table(["Trainer", "Runs", "Rows/s", "Our speed-up", "Peak GB", "Hold-out loss", "Of GEMM bound"], rows)


def probe_check(result: dict[str, Any]) -> str:
    best = min(map(median, result["times"].values()))
    rows = [
        (name + " **(chosen)**" * (name == result["chosen"]), spread(times), f"{median(times) / best - 1:+.0%}")
        for name, times in result["times"].items()
    ]
    return table(["Candidate", "Seconds a step", "Over the best"], rows)
