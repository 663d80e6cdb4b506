"""The objections to a row that need no other row."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from mindxtrain_assets.data.parsed import is_among
from mindxtrain_assets.data.reading.subjects import id_of
from mindxtrain_assets.recipe.data import Data, LogFilter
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


CONTINUED = Objection("continued", "a later call repeats it whole, so its answers are trained there")


def filtered_out(facts: dict[str, Any], wanted: LogFilter | None) -> Objection | None:
    """By `data.filter`. The same conversation may pass on another line."""
    if wanted is None:
        return None
    day, score = (facts.get("time") or facts.get("written_at") or "")[:10], facts.get("score")
    fails = {
        "models": wanted.models and not any(fnmatchcase(facts.get("model", ""), each) for each in wanted.models),
        "since": wanted.since and day < wanted.since.isoformat(),
        "until": wanted.until and (not day or day > wanted.until.isoformat()),
        "min_score": wanted.min_score is not None and (score is None or score < wanted.min_score),
        "without_users": facts.get("user") in {id_of("user", each) for each in wanted.without_users},
        "without_sessions": facts.get("session") in {id_of("session", each) for each in wanted.without_sessions},
    }
    return next((Objection("filtered", f"data.filter.{key} leaves it out") for key in fails if fails[key]), None)
