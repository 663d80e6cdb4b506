import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mindxtrain_assets.metrics.mei.record import read_record
from mindxtrain_assets.stages.gate import rules
from mindxtrain_assets.stages.gate.bootstrap import paired
from mindxtrain_assets.stages.gate.efficiency import compare_mei
from mindxtrain_assets.stages.gate.sets import choose
from mindxtrain_assets.stages.gate.tasks import floor_findings
from mindxtrain_assets.stages.gate.verdict import Difference
from tests.support import chat


def losses(change, seed=0, prompts=40):
    rng = np.random.default_rng(seed)
    return [(hard, hard + change + rng.normal(0, 0.1), 1) for hard in rng.uniform(1, 9, prompts)]


def test_pairing_sees_a_change_far_below_the_spread_between_prompts():
    results = [rules.improved("", paired(losses(change), 0.95), 8).result for change in (-0.1, 0, 0.1)]
    assert results == ["passed", "unclear", "failed"]
    assert rules.improved("", paired(losses(-1, prompts=7), 0.95), 8).result == "unclear"


def test_equal_models_are_seldom_called_better():
    passes = sum(rules.improved("", paired(losses(0, seed), 0.95), 8).result == "passed" for seed in range(200))
    assert passes <= 12


@pytest.mark.parametrize(
    ("challenger", "interval", "higher_is_better", "result"),
    [
        (1.01, (0.005, 0.02), False, "passed"),
        (1.05, (0.03, 0.07), False, "failed"),
        (1.05, (-0.01, 0.1), False, "unclear"),
        (0.95, (-0.07, -0.03), True, "failed"),
        (0.95, None, True, "failed"),
        (1.5, None, True, "passed"),
    ],
)
def test_a_drop_beyond_the_limit_blocks(challenger, interval, higher_is_better, result):
    measured = Difference(champion=1, challenger=challenger, interval=interval, prompts=9)
    assert rules.kept("tasks_are_kept", "", measured, -1, higher_is_better).result == result


@pytest.mark.parametrize(
    ("champion", "challenger", "result"),
    [
        (0.1, 0.3, "passed"),
        (0.3, 0.2, "passed"),
        (0.3, 0.1, "failed"),
        (-0.001, -0.002, "unclear"),
        (0, 0.01, "unclear"),
    ],
)
def test_answers_must_depend_on_their_prompts(champion, challenger, result):
    def measured(rival):
        change = challenger - rival
        return Difference(champion=rival, challenger=challenger, interval=(change - 0.02, change + 0.02), prompts=9)

    assert rules.uses_prompts(measured(champion), measured(0)).result == result


rows = st.lists(st.tuples(st.integers(0, 30), st.sampled_from(["holdout", "newest"]))).map(
    lambda pairs: [
        chat(f"q{n}", f"a{n}") | {"row_id": f"r{n}", "prompt_id": str(n), "split": split}
        for n, split in dict(pairs).items()
    ]
)


@given(rows, st.none() | rows, st.sets(st.integers(0, 30).map(str)))
def test_no_compared_prompt_was_seen(own, champions, seen):
    papers = choose(own, champions, seen, least=4, most=10)
    assert not {row["prompt_id"] for row in papers.new + papers.permanent} & seen
    assert len({row["row_id"] for row in papers.new}) == len(papers.new)
    swaps = papers.swapped()
    for name, swap in swaps.items():
        question, answer = (message["content"][1:] for message in swap["messages"])
        assert answer == name[1:] and (question != answer or len(swaps) == 1)


def test_mei_may_drop_within_its_noise_and_no_further(first_folder):
    record = read_record(first_folder / "mei" / "record.json")
    tier = record.tier_measurements[0]
    steady = {name: getattr(tier, name).model_copy(update={"p50_ms": 10, "p95_ms": 11}) for name in ("ttft", "tpot")}

    def at(rate):
        return record.model_copy(update={"tier_measurements": (tier.model_copy(update=steady | {"ttg_tok_s": rate}),)})

    def marks(right):
        return {
            "valid_json": {str(n): (1, 1, 1) for n in range(40)},
            "field_accuracy": {str(n): (1, n < right, 1) for n in range(40)},
        }

    def result(rate, right, same_shape):
        return compare_mei(at(rate), at(50), same_shape, marks(right), 0.95).result

    assert [result(50, 39, True), result(50, 10, True)] == ["passed", "failed"]
    assert [result(10, 40, True), result(48, 40, False), result(10, 40, False)] == ["passed", "passed", "failed"]


@pytest.mark.parametrize(
    ("champion", "challenger", "spread", "may_tie", "result", "is_tie"),
    [
        (0.2, 0.6, 0.1, False, "passed", False),
        (0.6, 0.2, 0.1, True, "failed", False),
        (0.0, 0.0, 0.0, True, "unclear", False),
        (0.5, 0.52, 0.1, False, "unclear", False),
        (0.5, 0.48, 0.1, True, "unclear", False),
        (0.5, 0.52, 0.1, True, "passed", True),
        (1.0, 1.0, 0.0, True, "passed", True),
    ],
)
def test_the_loss_decides_only_a_tie_with_a_champion(champion, challenger, spread, may_tie, result, is_tie):
    ends = (challenger - champion - spread, challenger - champion + spread)
    measured = Difference(champion=champion, challenger=challenger, interval=ends, prompts=9)
    found, needs_the_loss = rules.task_improved("", measured, 8, True, may_tie)
    assert (found.result, needs_the_loss) == (result, is_tie)


def test_a_floor_holds_for_every_figure_of_its_name_and_one_that_is_not_measured_blocks():
    scores = {"holdout_tools/right_arguments": 0.9, "golden_tools/right_arguments": 0.89, "a/needless_call": 0.2}
    floors = {"right_arguments": 0.9, "a/needless_call": 0.1, "accuracy": 0}
    found = floor_findings(floors, scores, lambda figure: "needless" not in figure)
    assert [each.result for each in found] == ["passed", "failed", "failed", "unclear"]
