"""The files of an `eval_report` artifact, and its side-by-side table."""

from typing import Any

from mindxtrain_assets.core.text import figure

LM_EVAL, REPORT, SAMPLES = "lm_eval.json", "report.json", "samples.jsonl"
MARKS = "marks.json"
QUANTIZATION = "quantization.json"
CONTENDERS = ("base", "new", "lookup")


def table(report: dict[str, Any]) -> list[list[str]]:
    """A header, then one row for each metric."""
    scores = report["scores"]
    rows = [[name, *(figure(scores[who].get(name)) for who in CONTENDERS)] for name in scores["new"]]
    return [["metric", *CONTENDERS], *rows]
