"""Runs the trials one after another and prints the report. Finished trials are kept, so it can be resumed."""

import argparse
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks import report
from benchmarks.generation import Generation
from benchmarks.trials import Trials
from mindxtrain_assets.core.files import read_json, write_jsonl
from mindxtrain_assets.core.machine import library_versions, this_machine

SETTINGS = ("batch1", "batch4", "packing")


@dataclass(frozen=True, kw_only=True)
class Bench(Trials):
    options: argparse.Namespace

    def screen(self, generation: Path, dtype: str) -> dict[str, dict[str, Any]]:
        rows = self.options.screen_rows
        return {name: self.trial("trl", generation, setting=name, dtype=dtype, rows=rows) for name in SETTINGS}

    def compare(self, generation: Path, fastest: dict[str, str], with_loss: bool, trl_runs: int) -> str:
        """The trainers take turns, with the same seed in each round."""
        trainers: dict[str, report.Runs] = {}
        for seed in range(self.options.runs):
            turn = {"mindxtrain": self.trial("ours", generation, seed)}
            # A machine's speed drifts, so a round without a whole run of TRL still times it on a few rows.
            sizes = [None] * (seed < trl_runs) + [2 * self.options.screen_rows] * (trl_runs < self.options.runs)
            for dtype, rows in product(self.options.trl_dtypes, sizes):
                run = self.trial("trl", generation, seed, setting=fastest[dtype], dtype=dtype, rows=rows)
                turn[f"TRL, {dtype}, {fastest[dtype]}{', short' * bool(rows)}"] = run
            for name, run in turn.items():
                if with_loss and run["rows"] == turn["mindxtrain"]["rows"]:
                    scored = self.trial(
                        "holdout", generation, checkpoint=run["checkpoint"], prompts=self.options.prompts
                    )
                    run["loss"] = scored["loss"]
                trainers.setdefault(name, []).append(run)
        bound = self.trial("bound", generation)
        rates = ", ".join(f"{dtype} {rate:.0f}" for dtype, rate in bound["gflops"].items())
        return (
            f"{report.comparison(trainers, bound['rows_per_second'])}\nPlan: {Generation(generation).execution}. "
            f"GEMM bound: {bound['rows_per_second']:.2f} rows/s, from {rates} GFLOP/s and "
            f"{bound['tree_tokens_per_row']:.0f} tree tokens a row.\n"
        )

    def unshared(self, real: Path) -> Path:
        """Real rows that each begin with their own id, so that only the template's first tokens are shared."""
        rows = sorted(Generation(real).trained_rows(), key=lambda row: row["row_id"])[: self.options.unshared_rows]
        for row in rows:
            row["messages"][0]["content"] = f"{row['row_id'][:-7:-1]} {row['messages'][0]['content']}"
        path = self.work / f"unshared-{len(rows)}.jsonl"
        write_jsonl(path, ({"messages": row["messages"]} for row in rows))
        return self.generation("unshared", path, "data.holdout.share=0", "data.eval_split=null")

    def probe_check(self, generation: Path) -> str:
        """Every candidate that the probe timed, but for a dtype that it found three times as slow."""
        chosen = Generation(generation).execution
        timings = read_json(generation / "autotune_plan.json")["probe_timings"]
        dtypes = [timing for timing in timings if timing["label"].startswith("dtype")]
        hopeless = [each for each in dtypes if each["median_ms"] > 3 * min(other["median_ms"] for other in dtypes)]
        timed = " ".join(timing["label"] for timing in timings if timing not in hopeless)
        options: dict[str, list[Any]] = {
            "attention_path": [
                p for p in ("tree_native", "tree_fused", "tree_varlen", "tree_segments", "tree_dense") if p in timed
            ],
            "native_matmul": [False, True] if "native matmul" in timed else [],
            "int16_matmul": [False, True] if "int16 matmul" in timed else [],
            "pack_tokens": [size for size in (512, 768, 1024, 2048, 4096, 16384) if f"of {size}," in timed],
            "threads": [count for count in range(1, this_machine().cores + 1) if f" {count} threads" in timed],
            "dtype": [dtype for dtype in ("float32", "bfloat16") if dtype in timed],
        }
        changes = [{key: value} for key, values in options.items() for value in values if value != getattr(chosen, key)]
        return report.probe_check(self.trial("candidates", generation, changes=changes, laps=self.options.runs))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="mindX's data/memory folder")
    parser.add_argument("--recipe", default="quickstart")
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--trl-runs", type=int, help="fewer whole runs of TRL on the real dreams; each round then has a short one"
    )
    parser.add_argument("--trl-dtypes", nargs="+", choices=["bfloat16", "float32"], default=["bfloat16", "float32"])
    parser.add_argument("--screen-rows", type=int, default=16, help="rows on which TRL's settings are compared")
    parser.add_argument("--unshared-rows", type=int, default=64)
    parser.add_argument("--prompts", type=int, default=64, help="held-out prompts to score")
    parser.add_argument("--work", type=Path, default=Path("out/benchmark"), help="delete it to measure afresh")
    options = parser.parse_args()
    bench = Bench(options.work.absolute(), options.recipe, options=options)

    real = bench.generation("real", bench.options.data, f"data.max_samples={bench.options.rows}")
    screened = {dtype: bench.screen(real, dtype) for dtype in bench.options.trl_dtypes}
    fastest = {dtype: min(SETTINGS, key=lambda name: runs[name]["seconds"]) for dtype, runs in screened.items()}
    settings = [
        (dtype, name, report.spread(report.rates([run])), f"{run['peak_gb']:.2f}")
        for dtype, runs in screened.items()
        for name, run in runs.items()
    ]
    print(f"{this_machine()}\n{library_versions()}\n")
    print(f"## TRL's settings\n\n{report.table(['Weights', 'Setting', 'Rows/s', 'Peak GB'], settings)}", flush=True)
    runs, trl_runs = bench.options.runs, bench.options.trl_runs or bench.options.runs
    print(f"## Real dreams\n\n{bench.compare(real, fastest, with_loss=True, trl_runs=trl_runs)}", flush=True)
    print(f"## The probe's choice\n\n{bench.probe_check(real)}", flush=True)
    print(f"## No shared prefixes\n\n{bench.compare(bench.unshared(real), fastest, with_loss=False, trl_runs=runs)}")


main()
