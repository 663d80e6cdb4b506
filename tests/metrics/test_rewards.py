import pytest

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.metrics.rewards import load_rewards
from mindxtrain_assets.recipe.methods import Grpo


def reward(name):
    return next(iter(load_rewards(Grpo(kind="grpo", rewards=(name,))).values()))


@pytest.mark.parametrize(
    ("answer", "reference", "expected"),
    [
        ("So she has $1,250.00.", "5 * 250 = 1250\n#### 1250", 1),
        ("<think>maybe 3</think>\\boxed{18} in 2 steps", "#### 18", 1),
        ("18, or rather 180", "#### 18", 0),
        ("-18", "18", 0),
        ("no number", "18", 0),
        (" paris.", "Paris", 1),
        ("\\boxed{\\frac{1}{2}}", "so \\boxed{\\frac{1}{2}}", 1),
    ],
)
def test_exact_answer(answer, reference, expected):
    assert reward("exact_answer")(answer, reference, "") == expected


def test_json_fields():
    assert [reward("json_fields")(text, '{"a": 1, "b": 2}', "") for text in ('{"a": 1}', "a: 1")] == [0.5, 0]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def f(a): pass", "must define f"),
        ("def g(a, b, c): pass", "must define f"),
        ("def f(a, b, c): return 'x'", "must return a finite number"),
        ("def f(a, b, c): raise KeyError(a)", "raised KeyError at "),
    ],
)
def test_a_users_faulty_reward_is_named(tmp_path, code, expected):
    (tmp_path / "own.py").write_text(code)
    with pytest.raises(InputError, match=expected):
        reward(f"{tmp_path}/own.py:f")("row text", "", "")
