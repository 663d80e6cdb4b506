"""Simulates canary trials that are looked at after every outcome, and counts how they end."""

import argparse
import random
from collections import Counter
from statistics import median

from benchmarks.report import table
from mindxtrain_assets.api.gateway.trial import ALPHA, MOST_PAIRS
from mindxtrain_assets.metrics.sequential import PairedTest

INCUMBENT = 0.7


def trial(canary: float, rng: random.Random, most_pairs: int = MOST_PAIRS) -> tuple[str, int]:
    """`canary` is the chance that one of its users is pleased."""
    test = PairedTest()
    while test.pairs < most_pairs and min(test.p_value(True), test.p_value(False)) > ALPHA:
        test.add(True, rng.random() < canary)
        test.add(False, rng.random() < INCUMBENT)
    return "promoted" if test.p_value(True) <= ALPHA < test.p_value(False) else "withdrawn", test.pairs


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.canary", description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials, rows = parser.parse_args().trials, []
    for canary in (0.6, 0.69, 0.7, 0.75, 0.8, 0.95):
        ends = [trial(canary, random.Random(seed)) for seed in range(trials)]
        promoted = Counter(end for end, _ in ends)["promoted"] / trials
        rows.append([f"{canary:.0%}", f"{promoted:.1%}", f"{median(pairs for _, pairs in ends):.0f}"])
    print(table([f"Pleased by the canary, against {INCUMBENT:.0%}", "Promoted", "Median pairs of users"], rows))


if __name__ == "__main__":
    main()
