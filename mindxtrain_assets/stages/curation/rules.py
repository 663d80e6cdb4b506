"""The objections to a row that need no other row."""

from collections.abc import Collection
from typing import Any, NamedTuple

from mindxtrain_assets.data.parsed import is_among
from mindxtrain_assets.recipe.data import Data


class Objection(NamedTuple):
    cause: str
    """Its name in the row funnel."""
    reason: str


def objection_to(
    facts: dict[str, Any], data: Data, method: str | None, tombstones: Collection[str] = ()
) -> Objection | None:
    if is_among(facts, tombstones):
        return Objection("tombstoned", "it was forgotten with audit forget")
    if "left_out_by" in facts:
        return Objection("filtered", f"{facts['left_out_by']} left it out")
    if "secret" in facts and data.secrets == "set_aside":
        return Objection("secret", f"holds {facts['secret']}; remove it from the source, and revoke it")
    if facts.get("kind") == "undesirable" and method not in (None, "kto"):
        return Objection("undesirable", f"is labelled undesirable, and {method} would imitate it")
    if method in ("dpo", "orpo") and facts.get("kind") != "pair":
        return Objection("unsuited", f"has no chosen and rejected answers, which {method} compares")
    if method in ("kto", "grpo", "gspo") and facts.get("kind") == "text":
        return Objection("unsuited", f"is plain text, and {method} needs a prompt and an answer")
    return None
