"""What differs between two generations."""

from typing import Any

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import compare_files
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.recipe.schema import differing_keys


def _sources(run: RunFolder) -> dict[str, str]:
    files = read_json(run.checked("dream_snapshot", "snapshot/files.json"))["files"]
    return {file["file"]: file["blake3"] for file in files}


def _scores(run: RunFolder) -> dict[str, float]:
    record = run.record("eval_report")
    return record.summary["scores"]["new"] if record else {}


def diff(a: RunFolder, b: RunFolder) -> dict[str, Any]:
    rows_a, rows_b = a.learned().row_ids, b.learned().row_ids
    recipe_a, recipe_b, scores_a, scores_b = a.recipe().flat(), b.recipe().flat(), _scores(a), _scores(b)
    files = compare_files(_sources(a), _sources(b))
    digests = {
        name: [getattr(run.record(name), "digest", None) for run in (a, b)] for name in a.records() | b.records()
    }
    return {
        "a": a.name,
        "b": b.name,
        "rows": {"only_a": sorted(rows_a - rows_b), "only_b": sorted(rows_b - rows_a), "both": len(rows_a & rows_b)},
        "sources": {"only_a": files["missing"], "only_b": files["added"], "changed": files["changed"]},
        "recipe": {
            key: [recipe_a.get(key), recipe_b.get(key)]
            for key in differing_keys(recipe_a, recipe_b)
            if key != "meta.run_name"
        },
        "assets": {name: pair for name, pair in digests.items() if pair[0] != pair[1]},
        "scores": {name: [scores_a.get(name), scores_b.get(name)] for name in scores_a | scores_b},
        "rows_unknown": [run.name for run in (a, b) if not run.learned().is_known],
    }
