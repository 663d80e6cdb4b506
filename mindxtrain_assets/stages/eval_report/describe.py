"""What the UI shows of an evaluation."""

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.text import figure
from mindxtrain_assets.metrics import report
from mindxtrain_assets.pipeline.display import SHOWN_ROWS, Metadata, Page, table
from mindxtrain_assets.pipeline.stage import Stored


def describe(stored: Stored) -> Metadata:
    header, *rows = report.table(stored.summary)
    fields = read_json(stored.path / report.REPORT)["fields"]
    by_field = [[name, *(figure(fields[who].get(name)) for who in report.CONTENDERS)] for name in fields["new"]]
    return stored.summary["scores"]["new"] | {
        "base, new and lookup": table(header, rows),
        "accuracy by field": table(["field", *report.CONTENDERS], by_field[:SHOWN_ROWS]),
        "sample answers": Page("answers"),
    }
