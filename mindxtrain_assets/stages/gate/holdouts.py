"""The stored hold-outs of a contest, brought up to date with the source's corrections."""

from dataclasses import dataclass
from pathlib import Path

from mindxtrain_assets.data.conversation import kind_of
from mindxtrain_assets.data.corrections import replaced_rows
from mindxtrain_assets.data.rows import Row, desirable, read_side
from mindxtrain_assets.provenance.artifacts import DREAM_CORPUS, DREAM_SNAPSHOT, RECIPE
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.recipe.schema import Recipe


@dataclass(frozen=True)
class Holdout:
    recipe: Recipe
    rows: list[Row]


def current_holdouts(runs: list[Path], tombstones: set[str]) -> dict[Path, Holdout]:
    """The hold-outs of these generations, oldest first. A prompt that several hold out has the newest answers."""
    dropped = tombstones | replaced_rows(DREAM_SNAPSHOT.under(run) for run in runs)
    stored = {run: list(read_side(DREAM_CORPUS.under(run), "holdout")) for run in runs}
    answers: dict[tuple[str, str], list[Row]] = {}
    for rows in stored.values():
        answers |= _by_question(rows)
    holdouts = {}
    for run, rows in stored.items():
        recipe = load_recipe(RECIPE.under(run))
        current = [
            row | {"split": own[0]["split"]}
            for question, own in _by_question(rows).items()
            for row in answers[question]
            if row["row_id"] not in dropped
        ]
        holdouts[run] = Holdout(
            recipe, current if "undesirable" in recipe.train.method.row_kinds else desirable(current)
        )
    return holdouts


def _by_question(rows: list[Row]) -> dict[tuple[str, str], list[Row]]:
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        groups.setdefault((row["prompt_id"], kind_of(row)), []).append(row)
    return groups
