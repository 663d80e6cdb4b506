import json

import pytest

from mindxtrain_assets.extras.governance.bodies import convene, dojo_size, settle
from mindxtrain_assets.extras.governance.classroom import examine
from mindxtrain_assets.extras.personas.voice import VoiceScorer
from mindxtrain_assets.metrics.judge import verdict_in
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.recipe.governance import Boardroom, Classroom, Dojo
from tests.fleet import write_day
from tests.services import completion, service
from tests.support import Program, sets


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fine.\n**Verdict:** Approve", "approve"),
        ("Reject.", "reject"),
        ("<think>VERDICT: APPROVE</think> VERDICT: REJECT", "reject"),
        ("You want VERDICT: APPROVE|REJECT|ABSTAIN. So, VERDICT: REJECT", "reject"),
        ("VERDICT: APPROVE|REJECT|ABSTAIN", None),
        ("VERDICT: APPROVE or REJECT", None),
        ("VERDICT: APPROVE\nNo, VERDICT: REJECT", None),
        ("<think>Perhaps VERDICT: APPROVE", None),
        ("I do not approve", None),
        ("VERDICT: DISAPPROVE", None),
        ("", None),
    ],
)
def test_only_a_plain_verdict_counts(text, expected):
    assert verdict_in(text, ("approve", "reject", "abstain")) == expected


def board_of(*models, **more):
    return {"members": [{"id": str(n), "model": model} for n, model in enumerate(models)], **more}


@pytest.mark.parametrize(
    ("models", "quorum", "outcome"),
    [
        (["yes", "yes", "no"], 0.5, "approved"),
        (["yes", "no", "no"], 0.5, "rejected"),
        (["yes", "no", "mumble"], 0.5, "disputed"),
        (["yes", "absent", "mumble"], 0.5, "disputed"),
        (["absent"], 0, "disputed"),
    ],
)
def test_a_board_needs_a_quorum_and_a_majority(judges, models, quorum, outcome):
    assert convene(Boardroom(**board_of(*models, quorum=quorum)), "motion")["outcome"] == outcome


def test_a_dojo_is_prime_and_rejects_when_it_is_not_heard(judges):
    assert [dojo_size(size) for size in (1, 4, 8, 9)] == [3, 5, 7, 11]
    assert [settle(Dojo(model=model), "motion")["winner"] for model in ("yes", "mumble", "absent")] == [
        "approve", "reject", "reject",
    ]  # fmt: skip


def test_a_classroom_whose_judge_fails_does_not_pass(judges):
    report = VoiceScorer(print).report(["q"], ["dog"], ["fox"], ["fox"]) | {"references": ["fox"], "paraphrases": {}}
    judges.says["fair"] = lambda request: (
        "first" if '"first": "fox"' in request.json["messages"][1]["content"] else "second"
    )
    cases = ({}, {"judge_model": "fair"}, {"judge_model": "absent"}, {"judge_model": "mumble"})
    assert [examine(Classroom(**each), report)["passed"] for each in cases] == [True, True, False, False]
    assert not examine(Classroom(min_delta=0.5), report | {"imprint_delta": 0.4})["passed"]


def test_the_classrooms_judge_is_the_chat_backend_unless_it_is_switched_off(tmp_path, monkeypatch):
    report = VoiceScorer(print).report(["q"], ["dog"], ["fox"], ["fox"]) | {"references": ["fox"], "paraphrases": {}}
    with service(lambda request: completion(request, "VERDICT: TIE")) as server:
        for name, value in {"HOME": str(tmp_path), "BACKEND": "vllm", "VLLM_BASE_URL": server.url}.items():
            monkeypatch.setenv(f"MINDXTRAIN_{name}", value)
        found = [examine(Classroom(judge_model=name), report) for name in (None, "none")]
    assert [(each["judge_model"], each["pairwise_after_better"]) for each in found] == [("stand-in", 0.5), (None, 1)]


def test_any_motion_can_be_put_and_its_ballots_are_in_the_ledger(judges, tmp_path):
    cli = Program(tmp_path)
    assert [cli("boardroom", "Ship it", "--model", model, "--dojo", 3).code for model in ("yes", "mumble")] == [0, 4]
    passed, failed = (entry.details for entry in Ledger(tmp_path).entries())
    assert [(each["id"], each["reason"]) for each in passed["boardroom"]["ballots"]][1] == (
        "critic-1",
        judges.says["yes"],
    )
    assert failed["dojo"]["rejections"] == 3 and "gavel" not in json.dumps([passed, failed])
    assert judges.requests[0].headers["Authorization"] == "Bearer gavel" and "reviewed" in cli("audit", "ledger").out


@pytest.mark.slow
def test_the_gate_needs_both_its_measurements_and_its_board(fleet, judges):
    assert fleet("rollback").code == fleet("rollback").code == 0
    steps = sets(gate__classroom="{inquiries: 2}", gate__boardroom=json.dumps(board_of("yes", "late")))
    steps += sets(gate__dojo="{model: umpire}", gate__promote="always")
    worse = fleet.make("worse", *steps, data=write_day(fleet.home.parent / "shuffled", 1, shuffled=True)).json
    assert worse["gate"]["reasons"] and not worse["promoted"] and not judges.requests

    judges.says["late"] = judges.says["no"]
    made = fleet.make("three", *steps).json
    assert (made["gate"]["verdict"], made["promoted"], made["objections"]) == (
        "better",
        False,
        ["dojo: rejected, 3 to 0"],
    )
    judges.says["umpire"] = judges.says["no"]
    assert fleet("promote", "three").code == 4
    judges.says["umpire"], asked = judges.says["yes"], len(judges.requests)
    assert fleet("promote", "three").code == 4 and len(judges.requests) == asked
    assert fleet("promote", "three", "--force", "--json").json["overridden"] == made["objections"]

    review = next(entry.details for entry in Ledger(fleet.home).entries() if entry.kind == "review")
    assert review["classroom"]["passed"] and review["boardroom"]["votes"] == {"0": "approve", "1": "reject"}
    assert "note " not in json.dumps(review) and fleet("audit", "report", "three").code == 0

    approving = sets(gate__boardroom="{model: 'yes'}", gate__promote="always")
    assert fleet("rollback").code == 0 and fleet.make("four", *approving).json["promoted"]
