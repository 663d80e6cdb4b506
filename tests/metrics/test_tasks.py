import random

import pytest
from sklearn.metrics import f1_score

from mindxtrain_assets.metrics import report
from mindxtrain_assets.metrics.holdout_tasks import run_holdout_tasks
from mindxtrain_assets.metrics.samples import NO_LABEL, by_tool, confusion
from mindxtrain_assets.metrics.scoreboard import Scoreboard
from mindxtrain_assets.metrics.tasks import are_labels
from tests.metrics.samples import call, labelled, turn

FIND, BOOK = call("find", city="Oslo", seats=2), call("book", at=[1, {"h": 7}])


def scores(samples):
    return {name.partition("/")[2]: value for name, value in Scoreboard(samples).scores["new"].items()}


@pytest.mark.parametrize(
    ("expected", "given", "tool", "arguments"),
    [
        ([FIND], [call("find", seats=2.0, city="Oslo")], 1, 1),
        ([FIND], [call("find", city="Oslo", seats="2")], 1, 0),
        ([FIND], [call("find", city="Oslo")], 1, 0),
        ([FIND], [call("book", city="Oslo", seats=2)], 0, 0),
        ([FIND], [], 0, 0),
        ([FIND], [FIND, FIND], 0, 0),
        ([FIND, BOOK], [BOOK, FIND], 1, 1),
        ([BOOK], [call("book", at=[True, {"h": 7}])], 1, 0),
    ],
)
def test_calls(expected, given, tool, arguments):
    found = scores([turn(expected, given)])
    assert found == {"right_tool": tool, "right_arguments": arguments, "macro_right_tool": tool}


def test_a_call_is_needless_only_where_no_reference_makes_one():
    found = scores([turn([], [FIND]), turn([], []), turn([], []), turn([], []), turn([FIND], [FIND])])
    assert (found["needless_call"], found["right_tool"]) == (0.25, 1)
    either = turn([], []) | {"references": ["a", "b"], "reference_calls": [[FIND], []]}
    assert scores([either]) == {"needless_call": 0}


def test_always_calling_the_commonest_tool_scores_low_as_a_mean_over_tools():
    samples = [turn([FIND], [FIND]) for _ in range(9)] + [turn([BOOK], [FIND])]
    assert (scores(samples)["right_tool"], scores(samples)["macro_right_tool"]) == (0.9, 0.5)
    assert by_tool(samples, "new")["book"] == {"turns": 1, "right_tool": 0, "right_arguments": 0}


def test_macro_f1_is_scikit_learns_also_in_lm_eval():
    rng = random.Random(0)
    pairs = [(true := rng.choice("aaaabbc"), rng.choice([true, true, "a", "b", "no label"])) for _ in range(200)]
    samples = [labelled(true, f" {given}\n") for true, given in pairs]
    expected = f1_score(*zip(*pairs, strict=True), labels=list("abc"), average="macro")
    board = Scoreboard(samples)
    results = run_holdout_tasks([each["new"] for each in samples], board.marks["new"], board.is_higher_better)
    assert results["results"]["holdout_labels"]["macro_f1,none"] == pytest.approx(expected)
    assert scores(samples)["accuracy"] == sum(true == given for true, given in pairs) / 200
    assert confusion(samples, "new")["c"][NO_LABEL] == pairs.count(("c", "no label"))


def test_labels_are_short_answers_that_repeat():
    assert are_labels(["spam", "ham"] * 5 + ["eggs"])
    assert not are_labels(["spam"] * 10) and not are_labels(map(str, range(50)))
    assert not are_labels(["the disk of the index server is full", "all is well"] * 5)


def test_an_interval_holds_the_true_share_about_as_often_as_it_says():
    rng, held = random.Random(0), 0
    for _ in range(100):
        samples = [labelled("a", "a" if rng.random() < 0.7 else "b") for _ in range(60)]
        low, high = Scoreboard(samples).intervals("new")["holdout_labels/accuracy"]
        held += low <= 0.7 <= high
    assert 88 <= held < 100


def test_a_perfect_score_on_few_prompts_is_not_certain_and_turns_of_one_conversation_count_once():
    low, high = Scoreboard([labelled("a", "a") for _ in range(10)]).intervals("new")["holdout_labels/accuracy"]
    assert (round(low, 3), high) == (0.722, 1)
    apart = [labelled("a", "ab"[number // 10 % 2]) for number in range(100)]
    together = [each | {"prompt_id": str(number // 10)} for number, each in enumerate(apart)]
    narrow, wide = (Scoreboard(each).intervals("new")["holdout_labels/accuracy"] for each in (apart, together))
    assert wide[1] - wide[0] > 2 * (narrow[1] - narrow[0])


@pytest.mark.parametrize(
    ("right", "said"),
    [
        (10, "The model loses to a linear classifier on holdout_labels/accuracy: 0.250 against 0.750."),
        (
            29,
            "The model loses to a linear classifier on holdout_labels/accuracy: 0.725 against 0.750, which may be",
        ),
        (30, "The model loses to no baseline, but has no sure lead on holdout_labels/accuracy"),
        (40, "The model beats every baseline, beyond chance."),
    ],
)
def test_the_report_says_when_a_baseline_wins(right, said):
    samples = [
        labelled("a", "ab"[number >= right], linear={"text": "ab"[number >= 30]}, majority={"text": "b"})
        for number in range(40)
    ]
    board = Scoreboard(samples)
    summary = {"scores": board.scores, "against_baselines": board.against_baselines()}
    assert report.about_baselines(summary)[0].startswith(said)
