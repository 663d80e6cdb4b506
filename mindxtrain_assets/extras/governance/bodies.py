"""The boardroom, and the dojo that settles its disputes."""

import math
import os
from collections.abc import Sequence
from fractions import Fraction
from itertools import count
from typing import Any, Literal

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.metrics.judge import DEFAULT_MODEL, Judge
from mindxtrain_assets.recipe.governance import Boardroom, Dojo, Member

Vote = Literal["approve", "reject", "abstain"]
_ROLES = {
    "advocate": "Make the best honest case for the motion.",
    "critic": "Look for the weakest point of the evidence.",
    "analyst": "Go by the figures alone.",
    "devils_advocate": "Assume that the motion is wrong, and see whether the evidence overcomes that.",
    "expert": "Judge as one who trains language models.",
    "generalist": "Judge as one who will use the model.",
}


class Ballot(Frozen):
    id: str
    role: str
    model: str | None
    vote: Vote
    reason: str
    is_heard: bool = True
    """False where the judge was not reached or not understood."""


def _ballot(name: str, role: str, model: str, task: str, motion: str, choices: Sequence[Vote]) -> Ballot:
    """The last choice stands in for a judge that is not heard."""
    choice, reason = Judge(model).decide(task, {"motion": motion}, choices)
    vote = next((each for each in choices if each == choice), choices[-1])
    return Ballot(id=name, role=role, model=model, vote=vote, reason=reason, is_heard=choice is not None)


def _tally(motion: str, ballots: Sequence[Ballot]) -> dict[str, Any]:
    votes = [ballot.vote for ballot in ballots]
    return {
        "motion": motion,
        "votes": {ballot.id: ballot.vote for ballot in ballots},
        "ballots": [ballot.model_dump() for ballot in ballots],
        "approvals": votes.count("approve"),
        "rejections": votes.count("reject"),
    }


def _deliberate(member: Member, board: Boardroom, motion: str) -> Ballot:
    model = member.model or board.model or os.environ.get("MINDXTRAIN_CHAT_MODEL") or DEFAULT_MODEL
    task = f"You sit on a board that votes on a motion. {_ROLES[member.role]}"
    return _ballot(member.id, member.role, model, task, motion, ("approve", "reject", "abstain"))


def convene(board: Boardroom, motion: str, ballots: Sequence[Ballot] = ()) -> dict[str, Any]:
    """Asks each member's model, unless the ballots are given."""
    ballots = ballots or [_deliberate(member, board, motion) for member in board.seats]
    tally, needed = _tally(motion, ballots), math.ceil(Fraction(str(board.quorum)) * len(ballots))
    yes, no = tally["approvals"], tally["rejections"]
    outcome = "disputed" if yes + no < needed or yes == no else "approved" if yes > no else "rejected"
    rationale = f"{yes} for, {no} against, {len(ballots) - yes - no} abstained"
    rationale += f"; {needed} must vote" if yes + no < needed else ""
    return tally | {
        "members": [member.model_dump() for member in board.seats],
        "abstentions": len(ballots) - yes - no,
        "outcome": outcome,
        "rationale": rationale,
        "disputed": outcome == "disputed",
    }


def dojo_size(asked: int) -> int:
    """The nearest prime from 3 up, so that no vote ties."""
    near = (size for distance in count() for size in (asked + distance, asked - distance) if size >= 3)
    return next(size for size in near if all(size % divisor for divisor in range(2, size)))


def settle(dojo: Dojo, motion: str, dispute: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    """Each judge reads the board's reasons from another one on, as equal prompts would get equal votes."""
    model, ballots = dojo.model or os.environ.get("MINDXTRAIN_JUDGE_MODEL") or DEFAULT_MODEL, []
    heard = [f"{each['role']} ({each['vote']}): {each['reason']}" for each in dispute if each["is_heard"]]
    for number in range(dojo_size(dojo.size)):
        turn = number % (len(heard) or 1)
        task = f"You are judge {number}. A board is divided on a motion, and you must settle it."
        case = "\n".join([motion, *heard[turn:], *heard[:turn]])
        ballots.append(_ballot(f"judge-{number}", "judge", model, task, case, ("approve", "reject")))
    tally = _tally(motion, ballots)
    winner = "approve" if tally["approvals"] > tally["rejections"] else "reject"
    return tally | {"judges": [ballot.id for ballot in ballots], "winner": winner, "settled": True}
