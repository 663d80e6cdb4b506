"""What the two models are compared on. No prompt in it was trained on by either."""

import random
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import decode
from mindxtrain_assets.data.conversation import answer_turns
from mindxtrain_assets.data.rows import GOLDEN, Row, desirable, draw_prompts
from mindxtrain_assets.recipe.measure import Regression

MOST_SWAPS = 32


def general_text(settings: Regression) -> list[str]:
    """The paragraphs of the general text."""
    path = Path(settings.general_text or Path(__file__).with_name("general_text.txt")).expanduser()
    if not path.is_file():
        raise InputError(f"eval.regression.general_text: {path} does not exist. Give a plain text file.")
    text = decode(path.read_bytes(), str(path)).replace("\r\n", "\n").replace("\r", "\n")
    paragraphs = [part.strip() for part in re.split(r"\n\s*\n", text) if len(part.split()) > 1]
    if len(paragraphs) < 2:
        raise InputError(
            f"eval.regression.general_text: {path} needs two or more paragraphs, with blank lines between."
        )
    return paragraphs


@dataclass(frozen=True)
class GateSets:
    """The held-out rows that both models are scored on."""

    new: list[Row]
    permanent: list[Row]
    is_pooled: bool
    """There were too few new prompts, so `new` holds the permanent hold-out as well."""
    excluded: int
    old_prompts: frozenset[str]
    """Those of the whole permanent hold-out, and those that were trained on."""

    def swapped(self) -> dict[str, Row]:
        """Puts one answer to each of some new prompts behind another of them. By row id."""
        rows = list({row["prompt_id"]: row for row in desirable(self.new)}.values())
        rows = random.Random(0).sample(rows, min(len(rows), MOST_SWAPS))
        swaps: dict[str, Row] = {}
        for row, other in zip(rows, rows[1:] + rows[:1], strict=True):
            swaps[row["row_id"]] = swap = row.copy()
            swap["messages"] = other["messages"][: answer_turns(other)[0]] + row["messages"][answer_turns(row)[0] :]
            swap["row_id"] = f"{row['row_id']} swapped"
        return swaps


def unseen_permanent(rows: Iterable[Row], seen: set[str]) -> list[Row]:
    return [row for row in rows if row["split"] == "holdout" and row["prompt_id"] not in seen]


def choose(own: list[Row], champions: list[Row] | None, seen: set[str], least: int, most: int) -> GateSets:
    """Draws the sets from the held-out rows of the challenger and, unless it is the base, of the champion.

    The champion's permanent hold-out shows forgetting even after its dreams have left the source.
    """

    def prompts(rows: Iterable[Row]) -> set[str]:
        return {row["prompt_id"] for row in rows}

    permanent = [row for row in champions or () if row["split"] == "holdout"]
    if not permanent:
        permanent = [row for row in own if row["split"] == "holdout"]
    excluded = prompts([*own, *permanent]) & seen
    old = prompts(permanent) | seen
    new = draw_prompts((row for row in own if row["prompt_id"] not in old and row["split"] != GOLDEN), most)
    permanent = draw_prompts(unseen_permanent(permanent, seen), most)
    is_pooled = len(prompts(new)) < least
    return GateSets(new + permanent if is_pooled else new, permanent, is_pooled, len(excluded), frozenset(old))
