"""Counts a generation's rows in the files that hold them, and compares that with the funnel that it reports."""

from pathlib import Path

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.data.funnel import Funnel
from mindxtrain_assets.data.parsed import ROWS
from mindxtrain_assets.model.encoding.shards import INDEX
from mindxtrain_assets.pipeline.stage import CheckResult, Stored
from mindxtrain_assets.provenance.artifacts import DREAM_CORPUS, DREAM_SNAPSHOT


def _lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)


def rows_add_up(stored: Stored) -> CheckResult | None:
    """Recounts the funnel. It does not apply once a purge or gc has taken rows out of these files."""
    if stored.run.amendments():
        return None
    funnel, run = Funnel(**stored.summary["funnel"]), stored.run.path
    counts = {
        "read, and the snapshot lists": (funnel.read, _lines(DREAM_SNAPSHOT.under(run) / ROWS)),
        "held out, and the corpus holds": (funnel.held_out, _lines(DREAM_CORPUS.under(run) / "holdout.jsonl")),
        "trained, and the shards hold": (funnel.trained, len(read_json(stored.path / INDEX)["row_ids"])),
    }
    faults = [f"{said} rows count as {what} {found}" for what, (said, found) in counts.items() if said != found]
    return not faults and funnel.is_balanced, "; ".join([*faults, str(funnel)])
