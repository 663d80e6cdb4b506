"""The classroom: whether training moved a model toward its script."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from mindxtrain_assets.core.home import home
from mindxtrain_assets.metrics.judge import Judge
from mindxtrain_assets.recipe.governance import Classroom
from mindxtrain_assets.release.serving.chat_backend import BackendFinder

_TEXTS = ("inquiries", "before", "after", "references")


def _judge_for(settings: Classroom) -> Judge | None:
    if settings.judge_model:
        return None if settings.judge_model == "none" else Judge(settings.judge_model)
    backend = BackendFinder(home()).find_impartial()
    return Judge(str(backend.model), (backend.url, backend.key)) if backend else None


def examine(settings: Classroom, report: Mapping[str, Any]) -> dict[str, Any]:
    """`report` is an imprint's. A judge that fails on one question fails the class."""
    delta = report["imprint_delta"]
    notes: list[str] = []
    pairwise: float | None = 1.0 if report["imprinted"] else 0.0 if delta < 0 else 0.5
    if judge := _judge_for(settings):
        asked = zip(*(report[key] for key in ("inquiries", "references", "before", "after")), strict=True)
        picks = [judge.prefers(*each) for each in asked]
        pairwise = None if None in picks else round(fmean(pick or 0 for pick in picks), 4)
        notes += dict.fromkeys(judge.faults)
    if not report["imprinted"]:
        notes.append("the answers did not move toward the script")
    elif delta < settings.min_delta:
        notes.append(f"recall rose by less than {settings.min_delta}")
    if report["imprinted"] and pairwise is not None and pairwise < 0.5:
        notes.append("the judge prefers the answers from before")
    return {key: report[key] for key in _TEXTS} | {
        "before_recall": report["before_voice"],
        "recall": report["after_voice"],
        "imprint_delta": delta,
        "method": report["method"],
        "judge_model": judge and judge.model,
        "pairwise_after_better": pairwise,
        "persona_maintained": report["imprinted"],
        "passed": not notes,
        "notes": notes,
        "paraphrases": report["paraphrases"],
    }


def without_text(result: Mapping[str, Any]) -> dict[str, Any]:
    """For the ledger, from which a row could never be purged."""
    return {k: without_text(v) if k == "paraphrases" else v for k, v in result.items() if k not in _TEXTS}


def in_words(result: Mapping[str, Any]) -> str:
    other = result["paraphrases"]
    return (
        f"Recall went from {result['before_recall']} to {result['recall']} on trained questions, and from "
        f"{other['before_voice']} to {other['after_voice']} on unseen paraphrases."
    )
