"""The files of an `eval_report` artifact, its side-by-side table, and its word on the baselines."""

from typing import Any

from mindxtrain_assets.core.text import figure

LM_EVAL, REPORT, SAMPLES = "lm_eval.json", "report.json", "samples.jsonl"
MARKS, CONFUSION = "marks.json", "confusion.json"
QUANTIZATION = "quantization.json"
BASELINES = {"lookup": "the nearest-row lookup", "majority": "the commonest answer", "linear": "a linear classifier"}
CONTENDERS = ("base", "new", *BASELINES)


def contenders_in(report: dict[str, Any]) -> list[str]:
    return [who for who in CONTENDERS if who in report["scores"]]


def table(report: dict[str, Any], with_intervals: tuple[str, ...] = CONTENDERS) -> list[list[str]]:
    """A header, then one row for each metric. Earlier releases stored no intervals."""
    scores, intervals = report["scores"], report.get("intervals", {})

    def cell(who: str, name: str) -> str:
        ends = intervals.get(who, {}).get(name) if who in with_intervals else None
        return figure(scores[who].get(name)) + (f" ({ends[0]:.3f} to {ends[1]:.3f})" if ends else "")

    contenders = contenders_in(report)
    return [["metric", *contenders], *([name, *(cell(who, name) for who in contenders)] for name in scores["new"])]


def losses_to_baselines(report: dict[str, Any]) -> list[str]:
    """A sentence for each figure on which something without a language model does better."""
    scores = report["scores"]
    return [
        f"The model loses to {BASELINES[each['baseline']]} on {name}: {figure(scores['new'][name])} against "
        f"{figure(scores[each['baseline']][name])}{'' if each['is_beyond_chance'] else ', which may be chance'}."
        for name, each in report.get("against_baselines", {}).items()
        if each["result"] == "loses"
    ]


def about_baselines(report: dict[str, Any]) -> list[str]:
    if not (standings := report.get("against_baselines")):
        return []
    unsure = [name for name, each in standings.items() if each["result"] == "ties" or not each["is_beyond_chance"]]
    good = f"The model loses to no baseline, but has no sure lead on {', '.join(unsure)}."
    return losses_to_baselines(report) or [good if unsure else "The model beats every baseline, beyond chance."]
