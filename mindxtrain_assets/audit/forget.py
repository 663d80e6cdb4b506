"""Tombstones a row."""

from pathlib import Path
from typing import Any

from mindxtrain_assets.audit.purge import Purge
from mindxtrain_assets.audit.trace import trace
from mindxtrain_assets.core.disk import draw_on_reserve
from mindxtrain_assets.lineage.job import Log
from mindxtrain_assets.promotion.standing import Standing
from mindxtrain_assets.signing.ledger import Ledger


def forget(home: Path, row_id: str, purge: bool, reason: str, log: Log) -> dict[str, Any]:
    """The ledger is written first, so that a crash leaves the row forgotten. Doing it again finishes a purge."""
    draw_on_reserve(home)
    ledger = Ledger(home)
    with ledger.locked():
        standing = Standing(home).read()
        if row_id not in standing.tombstones:
            ledger.append("tombstone", reason, row_id=row_id)
        if purge and row_id not in standing.purged:
            ledger.append("purge", reason, row_id=row_id)
    erased = Purge(home, row_id, log).carry_out() if purge else {}
    standing, row = Standing(home).read(), trace(home, [row_id])[0]
    for entry in standing.entries:
        if entry.generation in row["generations"] and entry.kind == "publish":
            log(f"note: {entry.generation} learned the row, and was published on {entry.at}. That is not undone.")
    for place, entry in standing.served.items():
        if entry.generation in row["generations"]:
            log(f"note: {entry.generation} learned the row, and is still served on {place}. Serve the champion there.")
    champion = standing.champion()
    return row | {"champion": champion and champion.name} | erased
