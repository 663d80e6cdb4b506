"""What the UI shows of an evaluation."""

from mindxtrain_assets.metrics import report
from mindxtrain_assets.metrics.glossary import explained
from mindxtrain_assets.pipeline.display import Metadata, Page, table
from mindxtrain_assets.pipeline.stage import Stored


def describe(stored: Stored) -> Metadata:
    header, *rows = report.table(stored.summary)
    said = report.about_baselines(stored.summary)
    return stored.summary["scores"]["new"] | {
        "against the baselines": " ".join(said) or "not measured",
        "base, new and baselines": table(header, rows),
        "what the figures mean": table(*explained(stored.summary["scores"]["new"])),
        "by field, tool and label": Page("answers"),  # Their names are text of the rows.
        "sample answers": Page("answers"),
    }
