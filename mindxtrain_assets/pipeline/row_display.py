"""What the UI shows of the rows of a corpus or its shards: their funnel, and where those that were set aside stand."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from mindxtrain_assets.data.funnel import Funnel
from mindxtrain_assets.data.rows import HELD_OUT
from mindxtrain_assets.pipeline.display import SHOWN_ROWS, Metadata, Page, table

ROUTINE = ("train", *HELD_OUT, "validation", "duplicate", "unsampled", "inherited")


def show_funnel(summary: Metadata) -> Metadata:
    funnel = Funnel(**summary["funnel"])
    counts = {
        "read": funnel.read,
        "trained": funnel.trained,
        "held out": funnel.held_out,
        "duplicate": funnel.duplicate,
        "already learned": funnel.inherited,
    }
    counts |= {f"set aside: {cause}": count for cause, count in funnel.set_aside.items()}
    return {
        "rows": str(funnel),
        "row funnel": table(["rows", "count"], counts.items()),
        "dagster/partition_row_count": funnel.trained,
    }


def set_aside_among(rows: Iterable[Metadata], cause: str) -> list[tuple[object, ...]]:
    """File, line, cause and reason of the first of each cause, so that a common one does not hide a rare one."""
    cells: dict[str, list[tuple[object, ...]]] = defaultdict(list)
    for row in rows:
        if row[cause] not in ROUTINE and len(cells[row[cause]]) < SHOWN_ROWS:
            cells[row[cause]].append((row["file"], row["line"], row[cause], row["reason"]))
    return list(chain(*cells.values()))


def show_set_aside(rows: Iterable[Metadata], cause: str) -> Metadata:
    places = [cells[:3] for cells in set_aside_among(rows, cause)]
    return {"set aside": table(["file", "line", "cause"], places), "reasons": Page("rows")} if places else {}
