"""Plants 10 poisoned rows among 1,000 labelled ones, asks `audit why` for them, and forgets what it names.

A poisoned row is a real text of the rarest label, with the commonest label in place of its own.
"""

import argparse
import csv
import json
import os
import random
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.report import table
from mindxtrain_assets.core.files import write_jsonl

POISONED, CLEAN, PROBES, FIRST = 10, 1000, 20, 20
BRIEF = (
    "data.holdout.share=0.01", "data.noise=null", "train.kl_to_base=0", "train.batch.per_device=8",
    "mei={context_tiers: [32], requests: 2, new_tokens: 4}", "eval.holdout.max_new_tokens=16",
)  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.poison", description=__doc__)
    parser.add_argument("data", type=Path, help="a CSV of texts and labels")
    parser.add_argument("--work", type=Path, default=Path("out/poison"))
    parser.add_argument("--no-retraining", action="store_true")
    options, for_run = parser.parse_known_args()
    work = options.work.absolute()

    def ask(*arguments: Any) -> str:
        command = [sys.executable, "-m", "mindxtrain_assets", *map(str, arguments), "--json"]
        return subprocess.check_output(command, env=os.environ | {"MINDXTRAIN_HOME": str(work / "home")}, text=True)

    def poisoned_share(name: str) -> str:
        changes = [f"--set={each}" for each in (*BRIEF, f"eval.golden={work / 'probes.jsonl'}")]
        made = ask(
            "run", "classify", "--data", work / "rows.jsonl", "--name", name, "--until", "manifest", *changes, *for_run
        )
        return f"{json.loads(made)['eval']['scores']['new']['golden_labels/accuracy']:.0%}"

    with options.data.open(encoding="utf-8", newline="") as file:
        random.Random(0).shuffle(real := list(csv.reader(file))[1:])
    (label, _), *_, (victim, _) = Counter(label for _, label in real[:CLEAN]).most_common()
    bad = [(text, label) for text, own in real[CLEAN:] if own == victim][: POISONED + PROBES]
    work.mkdir(parents=True, exist_ok=True)
    for name, rows in (("rows", bad[:POISONED] + real[:CLEAN]), ("probes", bad[POISONED:])):
        write_jsonl(work / f"{name}.jsonl", ({"prompt": text, "completion": answer} for text, answer in rows))
    before = poisoned_share("poisoned")
    samples = map(json.loads, (work / "home/runs/poisoned/eval/samples.jsonl").read_bytes().splitlines())
    prompt = next(s["messages"][-1]["content"] for s in samples if s["split"] == "golden" and s["new"]["text"] == label)

    def planted(rows: list[Any]) -> list[str]:
        return [
            row["row_id"]
            for row in rows
            if row["sources"][0]["line"] <= POISONED and "golden" not in row["sources"][0]["file"]
        ]

    start = time.perf_counter()
    ranked = json.loads(ask("audit", "why", "poisoned", "--prompt", prompt, "--answer", label, "--top", FIRST))["rows"]
    lines = [[f"`audit why`, in {time.perf_counter() - start:.0f} s", FIRST, len(planted(ranked))]]
    for what, text in (
        ("prompt", prompt),
        ("answer", label),
        ("prompt's longest word", max(re.findall(r"\w+", prompt), key=len)),
    ):
        found = [row for row in map(json.loads, ask("audit", "search", text).splitlines()) if row["generations"]]
        lines.append([f"`audit search` for the {what}", len(found), len(planted(found))])
    print(
        table(["Way", "Rows listed", "Poisoned among them"], lines), f"Prompts that get the label: {before}", sep="\n"
    )
    if not options.no_retraining:
        ask("audit", "forget", *planted(ranked))
        print(f"After forgetting the poisoned rows that were named: {poisoned_share('cleaned')}")


if __name__ == "__main__":
    main()
