import json

import pytest

from mindxtrain_assets.metrics.baselines.copying import Copier
from mindxtrain_assets.metrics.baselines.known import known_in
from mindxtrain_assets.metrics.baselines.replies import add_baselines
from mindxtrain_assets.metrics.questions import Question
from tests.metrics.samples import call, sample
from tests.support import chat, chat_with_a_call


def row(conversation, agent="a", day=None):
    return conversation | {
        "row_id": json.dumps(conversation),
        "agent": agent,
        "first_seen": day and f"2026-01-{day:02}",
    }


def replies(rows, asked, task, agent="a", day=None):
    """`asked` has each prompt with its reference."""
    seen = day and f"2026-01-{day:02}"
    questions = [
        Question("", "", "holdout", agent, [{"role": "user", "content": text}], (), first_seen=seen) for text in asked
    ]
    samples = [sample([reference], task=task) for reference in asked.values()]
    add_baselines(samples, questions, known_in(rows))
    return samples


def test_the_lookup_prefers_the_same_agent():
    rows = [
        row(chat("disk is full", "mine")),
        row(chat("network is down", "no")),
        row(chat("disk is full again", "theirs"), "b"),
    ]
    found = [replies(rows, {"disk is full again": "?"}, "text", agent)[0]["lookup"]["text"] for agent in ("a", "new")]
    assert found == ["mine", "theirs"]


def dream(count, kind, day):
    answer = {"kind": kind, "note": f"seen {count} times, not 1{count}", "count": count}
    return row(chat(f"At 10:{day:02}:07.\nTimes observed: {count}.", json.dumps(answer)), day=day)


def test_the_lookup_takes_the_newest_dream_and_its_nearest_number_and_copies_the_prompts():
    rows = [dream(52, "stale", 1), dream(3, "rare", 2), dream(50, "common", 2), dream(52, "future", 9)]
    expected = {"kind": "common", "note": "seen 52 times, not 150", "count": 52}
    (found,) = replies(rows, {"At 10:03:07.\nTimes observed: 52.": json.dumps(expected)}, "json", day=3)
    assert json.loads(found["lookup"]["text"]) == expected
    assert found["lookup"]["row_id"] == rows[2]["row_id"]


@pytest.mark.parametrize(
    ("prompt", "city"),
    [
        ("A table in the town of San José, please", "San José"),
        (r"A table in the town of \1, please", r"\1"),
        ("Hi", "Oslo"),
    ],
)
def test_an_argument_is_copied_from_the_same_place(prompt, city):
    (known,) = known_in([row(chat_with_a_call("A table in the town of Oslo, please", "find", city="Oslo", seats=2))])
    assert Copier(known).reply_to(prompt)["calls"] == [call("find", city=city, seats=2)]


def test_labels_get_a_linear_classifier_and_the_commonest_label():
    texts = {"card": ["my card is lost", "new card please", "card broke"], "loan": ["loan rates", "I need a loan"]}
    rows = [row(chat(text, label)) for label, own in texts.items() for text in own]
    found = replies(rows, {"are loans cheap": "loan", "cards": "card"}, "labels")
    assert [(each["linear"]["text"], each["majority"]["text"]) for each in found] == [
        ("loan", "card"),
        ("card", "card"),
    ]
