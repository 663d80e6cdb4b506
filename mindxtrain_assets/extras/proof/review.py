"""The gate's optional steps. They review only a generation that measured better, so they can only refuse."""

from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.models import build
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.extras.governance import classroom as lessons
from mindxtrain_assets.extras.governance.bodies import convene, settle
from mindxtrain_assets.extras.personas.imprint import recall
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.signing.ledger import Entry, Ledger
from mindxtrain_assets.recipe.governance import Boardroom, Classroom, Dojo
from mindxtrain_assets.registry.reviews import review_of
from mindxtrain_assets.release.candidate import at, locate
from mindxtrain_assets.stages.gate.verdict import Verdict

Reviews = dict[str, Any]
"""What the classroom, the boardroom and the dojo have found, of those that were asked."""


def _deliberate(board: Boardroom, dojo: Dojo | None, motion: str) -> Reviews:
    decision = convene(board, motion)
    if dojo and decision["disputed"]:
        return {"boardroom": decision, "dojo": settle(dojo, motion, decision["ballots"])}
    return {"boardroom": decision}


def record(home: Path, generation: str | None, reviews: Reviews, log: Log, **facts: str) -> Entry:
    taught, board, dojo = (reviews.get(body) for body in ("classroom", "boardroom", "dojo"))
    objections = [f"classroom: {note}" for note in taught["notes"]] if taught else []
    if dojo and dojo["winner"] != "approve":
        objections.append(f"dojo: rejected, {dojo['rejections']} to {dojo['approvals']}")
    elif board and not dojo and board["outcome"] != "approved":
        objections.append(f"boardroom: {board['outcome']}, {board['rationale']}")
    ballots = [ballot for body in (board, dojo) if body for ballot in body["ballots"]]
    for ballot in ballots:
        log(f"{ballot['id']}: {ballot['vote']}. {ballot['reason']}")
    is_heard = all(each["is_heard"] for each in ballots) and not (taught and taught["pairwise_after_better"] is None)
    details = reviews | ({"classroom": lessons.without_text(taught)} if taught else {}) | facts
    details |= {"objections": objections, "all_were_heard": is_heard}
    return Ledger(home).append("review", generation=generation, details=details)


def review(run: RunFolder, verdict: Verdict, contest: str, log: Log) -> Entry:
    """A refusal stands, so that no one can ask until the answer is yes. One with a judge unheard does not."""
    earlier = review_of(Registry(run.home).read(), contest)
    if earlier and (earlier.details["all_were_heard"] or not earlier.details["objections"]):
        return earlier
    gate, reviews = run.recipe().gate, {}
    motion = [f"Promote {run.name}. It measured {verdict}.", *map(str, verdict.findings)]
    if gate.classroom:
        report = recall(at(run.home, run.of("checkpoint")), gate.classroom.inquiries, log)
        reviews["classroom"] = lessons.examine(gate.classroom, report)
        motion.append(lessons.in_words(reviews["classroom"]))
    if gate.boardroom and all(each["passed"] for each in reviews.values()):
        reviews |= _deliberate(gate.boardroom, gate.dojo, "\n".join(motion))
    return record(run.home, run.name, reviews, log, contest=contest, manifest=run.manifest_digest)


def classroom(
    home: Path, log: Log, generation: str = "", inquiries: int = 4, min_delta: float = 0.0, judge_model: str = ""
) -> dict[str, Any]:
    """Examines a generation, by default the champion, outside the gate."""
    given = {"inquiries": inquiries, "min_delta": min_delta, "judge_model": judge_model or None}
    settings = build(Classroom, given, "These options are wrong", 2)
    candidate = at(home, locate(home, None, generation or None)[0] / "checkpoint")
    result = lessons.examine(settings, recall(candidate, inquiries, log))
    record(home, candidate.name, {"classroom": result}, log)
    return result


def boardroom(
    home: Path,
    log: Log,
    motion: str,
    preset: str = "classic_triad",
    model: str = "",
    quorum: float = 0.5,
    dojo: int = 0,
) -> dict[str, Any]:
    """Puts any motion to a board, and a dispute to a dojo of that many judges. It promotes nothing."""
    if not motion.strip():
        raise InputError("The motion is empty. Say what is to be decided.")
    board = build(Boardroom, {"preset": preset, "model": model or None, "quorum": quorum}, "These options are wrong", 2)
    judges = build(Dojo, {"size": dojo, "model": model or None}, "--dojo is wrong", 2) if dojo else None
    reviews = _deliberate(board, judges, redact(motion))
    return reviews | {"passed": not record(home, None, reviews, log).details["objections"]}
