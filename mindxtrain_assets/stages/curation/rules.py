"""The objections to a row that need no other row."""

from collections.abc import Collection
from typing import Any, NamedTuple

from mindxtrain_assets.data.parsed import is_among
from mindxtrain_assets.recipe.data import Data
from mindxtrain_assets.recipe.methods import Method


class Objection(NamedTuple):
    cause: str
    """Its name in the row funnel."""
    reason: str


def objection_to(
    facts: dict[str, Any], data: Data, method: Method | None, tombstones: Collection[str] = ()
) -> Objection | None:
    if is_among(facts, tombstones):
        return Objection("tombstoned", "it was forgotten with audit forget")
    if "left_out_by" in facts:
        return Objection("filtered", f"{facts['left_out_by']} left it out")
    if "secret" in facts and data.secrets == "set_aside":
        return Objection("secret", f"holds {facts['secret']}; remove it from the source, and revoke it")
    if method is None or (kind := facts.get("kind", "chat")) in method.row_kinds:
        return None
    if kind == "undesirable":
        return Objection("undesirable", f"is labelled undesirable, and {method.kind} would imitate it")
    return Objection("unsuited", method.unsuited.format(kind=method.kind))
