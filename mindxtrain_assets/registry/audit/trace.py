"""From a row to every generation that read or learned it."""

from collections.abc import Collection
from itertools import chain
from pathlib import Path
from typing import Any

from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import generations_in
from mindxtrain_assets.registry.audit.rows import LinesRead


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
    wanted, lines, places = set(found), LinesRead(found.__contains__), set()
    for run in generations_in(home) if found else ():
        for line in lines.by(run):
            row = found[line["row_id"]]
            if (place := (line["row_id"], line["file"], line["line"])) not in places:
                places.add(place)
                row["sources"].append({"file": line["file"], "line": line["line"]})
            if line["fate"] != "duplicate":
                row["fates"][run.name] = line["fate"]
        learned = run.learned()
        trained = set(learned.trained)
        for row_id in wanted.intersection(chain(learned.trained, *learned.inherited.values())):
            found[row_id]["generations"].append(run.name)
            found[row_id]["fates"][run.name] = "train" if row_id in trained else "inherited"
    return list(found.values())
