"""A transform, a filter, a metric and a stage for mindxtrain. recipe.yaml names them."""

import json
import re
from collections import Counter
from typing import Any

from mindxtrain_assets import Artifact, Check, Job, Metric, Outcome, Stage, Stored, artifacts

Row = dict[str, Any]


def mask_tickets(row: Row) -> Row:
    """A transform: the model should not learn ticket numbers."""
    for message in row["messages"]:
        message["content"] = re.sub(r"TICKET-\d+", "TICKET-0", message["content"])
    return row


def drop_apologies(row: Row) -> Row | None:
    """A filter: a row whose answer is an apology is left out, and counted."""
    return None if row["messages"][-1]["content"].startswith("Sorry") else row


WORDS = Metric("words", lambda answer: len(answer.text.split()), higher_is_better=False)


def count_answers(job: Job[None]) -> Outcome:
    """Row text goes in the stage's file, which a purge removes. The summary goes in the receipt, so it has figures."""
    with (job.input(artifacts.DREAM_CORPUS) / "train.jsonl").open(encoding="utf-8") as lines:
        counts = Counter(json.loads(line)["messages"][-1]["content"] for line in lines)
    job.output.write_text(json.dumps(counts.most_common(100), indent=1), encoding="utf-8")
    return Outcome({"distinct_answers": len(counts), "top_share": max(counts.values()) / counts.total()})


def answers_vary(stored: Stored) -> tuple[bool, str]:
    share = stored.summary["top_share"]
    return share <= 0.5, f"the commonest answer is that of {share:.0%} of the rows"


COMMON_ANSWERS = Stage(
    output=Artifact("common_answers", "common_answers.json"),
    description="The hundred commonest answers among the training rows.",
    run="house_style:count_answers",
    inputs=(artifacts.DREAM_CORPUS,),
    checks=(Check("answers_vary", "No answer is that of more than half of the rows.", answers_vary, blocking=True),),
)
