import pytest

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.core.user_code import resolve
from mindxtrain_assets.metrics.answers import without_reasoning
from mindxtrain_assets.metrics.harness import summarize
from mindxtrain_assets.metrics.holdout_tasks import run_holdout_tasks
from mindxtrain_assets.metrics.metric import Answer, Metric, load_metrics, scores_of
from mindxtrain_assets.metrics.samples import marks_of
from mindxtrain_assets.metrics.scoreboard import Scoreboard
from tests.metrics.samples import sample
from tests.support import sets, write_task

REFERENCES = ['{"type": "a", "n": 1}', '{"type": "b", "n": 0.5}']


def score_answer(text, references):
    marks = marks_of(sample(references), {"text": text})
    return {name.partition("/")[2]: own[0][1] for name, own in marks.items()}


@pytest.mark.parametrize(
    ("answer", "valid", "accuracy"),
    [
        ('{"n": 0.50, "type": "b"}', 1, 1),
        ('{"type": "a", "n": 1.0}', 1, 1),
        ('{"type": "a", "n": 0.5}', 1, 0.5),
        ('{"type": "a", "n": true}', 1, 0.5),
        ('{"type": "a"}', 0, 0.5),
        ('{"type": "a", "n": 1, "more": 1}', 0, 1),
        ('{"type": "a", "n": NaN}', 0, 0),
        ('Sure! {"type": "a", "n": 1}', 0, 0),
        ("", 0, 0),
    ],
)
def test_json_answers(answer, valid, accuracy):
    assert score_answer(answer, REFERENCES) == {"valid_json": valid, "field_accuracy": accuracy}


def test_text_answers_are_compared_with_their_nearest_reference():
    assert score_answer("the disk was full", ["no idea", "the disk was empty"]) == {"text_similarity": 0.75}


def test_a_leading_reasoning_block_is_not_part_of_the_answer():
    assert without_reasoning("<think>\n\n</think>\n\n{}") == "{}"
    assert without_reasoning("<think>never closed") == ""
    assert without_reasoning("close it with </think>") == "close it with </think>"


def through_lm_eval(references, replies, own_metrics=()):
    board = Scoreboard([sample(own, new=reply) for own, reply in zip(references, replies, strict=True)], own_metrics)
    results = run_holdout_tasks(replies, board.marks["new"], board.is_higher_better)
    assert summarize(results) == pytest.approx(board.scores["new"])
    return results


def test_lm_eval_adds_up_the_holdout_tasks():
    replies = [
        {"text": REFERENCES[1], "stopped": True, "loss": 1.0, "tokens": 2},
        {"text": "{", "stopped": False, "loss": 8.0, "tokens": 6},
        {"text": "a c", "stopped": True, "loss": 3.0, "tokens": 4},
    ]
    assert summarize(through_lm_eval([REFERENCES, REFERENCES, ["a b"]], replies)) == {
        "holdout_loss/answer_loss": 1.0,
        "holdout_json/valid_json": 0.5,
        "holdout_json/field_accuracy": 0.5,
        "holdout_json/clean_stop": 0.5,
        "holdout_text/text_similarity": 0.5,
        "holdout_text/clean_stop": 1.0,
    }


LENGTH = Metric("length", lambda answer: len(answer.text) or None, higher_is_better=False)
LEAKS = Metric("leaks", lambda answer: int(answer.references[0]))
WORDS = Metric("words", lambda answer: answer.text)
SPACED = Metric("two words", len)


@pytest.fixture
def as_imported(monkeypatch):
    """The real loader would import the `tests` package anew once one of its files has been edited."""
    monkeypatch.setattr("mindxtrain_assets.metrics.metric.load_users", lambda reference, _: resolve(reference))


def test_a_users_metric_is_the_mean_over_the_answers_that_it_applies_to(as_imported):
    replies = [{"text": text} for text in ("ab", "", "abcd")]
    results = through_lm_eval([["a"]] * 3, replies, load_metrics([f"{__name__}:LENGTH"]))
    assert summarize(results)["holdout_custom/length"] == 3
    assert results["higher_is_better"]["holdout_custom"] == {"length": False}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["LEAKS"], r"LEAKS raised ValueError at test_scoring.py:\d+, on a held-out prompt. Mend it.$"),
        (["WORDS"], "must return a finite number or None, not this str"),
        (["SPACED"], "needs a name of its own"),
        (["LENGTH", "LENGTH"], "needs a name of its own"),
        (["REFERENCES"], "is not a mindxtrain_assets.Metric"),
    ],
)
def test_a_faulty_metric_is_named(names, message, as_imported):
    with pytest.raises(InputError, match=f"eval.metrics: .*{message}"):
        scores_of(Answer("text", ["private"]), load_metrics(f"{__name__}:{name}" for name in names))


def test_the_report_sets_the_contenders_side_by_side(first, first_folder):
    scores = first["eval"]["scores"]
    assert scores["new"] == summarize(read_json(first_folder / "eval" / "lm_eval.json"))
    assert scores["new"].keys() == scores["base"].keys()
    assert scores["lookup"].keys() == {"holdout_json/valid_json", "holdout_json/field_accuracy"}
    assert scores["lookup"]["holdout_json/valid_json"] == 1
    assert scores.keys() == {"base", "new", "lookup", "majority"}
    for who, own in scores.items():
        assert all(low <= own[name] <= high for name in own for low, high in [first["eval"]["intervals"][who][name]])
    assert first["eval"]["against_baselines"]["holdout_json/field_accuracy"]["result"] == "loses"
    samples = list(read_jsonl(first_folder / "eval" / "samples.jsonl"))
    assert sorted(sample["split"] for sample in samples) == ["holdout"] * 3 + ["newest"] * 3


def test_a_task_of_the_recipe_runs_on_both_models(cli, recipe_file, first, tmp_path):
    changes = sets(**write_task(tmp_path, [f"{n} + 1 =" for n in range(6)]), eval__harness__fewshot=2)
    scores = cli("run", recipe_file, "--name", "sums", "--until", "eval_report", "--json", *changes).json["eval"][
        "scores"
    ]
    assert "sums/acc" in scores["base"] and "sums/acc" in scores["new"]
    assert scores["new"]["holdout_loss/answer_loss"] == pytest.approx(
        first["eval"]["scores"]["new"]["holdout_loss/answer_loss"]
    )
    assert read_json(cli.run_folder("sums") / "eval" / "lm_eval.json")["n-shot"]["sums"] == 2
