"""From a row to every generation that read or learned it."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import generations_in
from mindxtrain_assets.registry.audit.rows import lines_read


def trace(home: Path, row_ids: Collection[str]) -> list[dict[str, Any]]:
    registry = Registry(home).read()
    found: dict[str, dict[str, Any]] = {
        row_id: {
            "row_id": row_id,
            "sources": [],
            "generations": [],
            "fates": {},
            "tombstoned": row_id in registry.tombstones,
            "purged": row_id in registry.purged,
        }
        for row_id in row_ids
    }
    for run in generations_in(home):
        for line in lines_read(run):
            if row := found.get(line["row_id"]):
                if (place := {"file": line["file"], "line": line["line"]}) not in row["sources"]:
                    row["sources"].append(place)
                if line["fate"] != "duplicate":
                    row["fates"][run.name] = line["fate"]
        learned = run.learned()
        trained = set(learned.trained)
        for row_id in learned.row_ids & found.keys():
            found[row_id]["generations"].append(run.name)
            found[row_id]["fates"][run.name] = "train" if row_id in trained else "inherited"
    return list(found.values())
