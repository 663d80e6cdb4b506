"""What the UI shows of an evaluation."""

from mindxtrain_assets.metrics import report
from mindxtrain_assets.pipeline.display import Metadata, Page, table
from mindxtrain_assets.pipeline.stage import Stored


def describe(stored: Stored) -> Metadata:
    header, *rows = report.table(stored.summary)
    return stored.summary["scores"]["new"] | {
        "base, new and lookup": table(header, rows),
        "accuracy by field": Page("answers"),  # The fields are keys of the rows' answers.
        "sample answers": Page("answers"),
    }
