import numpy as np
import pytest

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.metrics.benchmark_marks import marks_by_question
from mindxtrain_assets.stages.gate.benchmarks import Results, benchmark_findings
from tests.support import write_benchmarks

SUBJECTS = {f"mmlu_{number}": 100 + 5 * number + 6 for number in range(57)}
GROUPS = {"mmlu": ["mmlu_all"], "mmlu_all": list(SUBJECTS)}
BENCHMARKS = {"mmlu/acc": SUBJECTS, "gsm8k/strict": {"gsm8k": 1319}, "gsm8k/flexible": {"gsm8k": 1319}}
QUESTIONS = [str(number) for number in range(1319)]


def answered(rng, chances):
    marks = {
        name: {task: dict(zip(QUESTIONS, rng.random(len(each)) < each, strict=False)) for task, each in tasks.items()}
        for name, tasks in chances.items()
    }
    scores = {name: np.mean([m for own in tasks.values() for m in own.values()]) for name, tasks in marks.items()}
    scores |= {f"{task}/acc": np.mean(list(own.values())) for task, own in marks["mmlu/acc"].items()}
    return Results(scores, {n: {"tasks": tasks, "tasks_count_equally": False} for n, tasks in marks.items()}, GROUPS)


@pytest.mark.slow
@pytest.mark.parametrize(("points_lost", "least", "most"), [(0, 90, 100), (3, 0, 5)])
def test_an_equal_model_passes_and_one_that_is_three_points_worse_on_mmlu_does_not(points_lost, least, most):
    """Both get 70% right, and differ on 14% of the questions."""
    rng, passes = np.random.default_rng(0), 0
    chances = {name: {task: rng.beta(0.35, 0.15, n) for task, n in tasks.items()} for name, tasks in BENCHMARKS.items()}
    worse = chances | {"mmlu/acc": {task: each * (1 - points_lost / 70) for task, each in chances["mmlu/acc"].items()}}
    for _ in range(100):
        found = list(benchmark_findings(answered(rng, worse), answered(rng, chances), -1, 0.95))
        passes += not any(finding.blocks for finding in found)
    assert [finding.what for finding in found] == list(BENCHMARKS) and found[0].difference.prompts == 14022
    print(f"{passes} of 100 pass")
    assert least <= passes <= most


def test_a_large_drop_on_few_questions_is_no_pass():
    def right(count):
        marks = {"tasks": {"a": {str(n): float(n < count) for n in range(10)}}, "tasks_count_equally": False}
        return Results({"a/acc": count / 10}, {"a/acc": marks})

    assert [finding.result for finding in benchmark_findings(right(6), right(8), -1, 0.95)] == ["unclear"]


def test_whole_scores_are_read_in_their_own_direction():
    ours = Results({"a/acc": 0.4, "b/perplexity": 8, "c/acc": 1}, directions={"b": {"perplexity": False}})
    found = benchmark_findings(ours, Results({"a/acc": 0.5, "b/perplexity": 9}), -1, 0.95)
    assert [finding.result for finding in found] == ["failed", "passed", "skipped"]


@pytest.mark.parametrize(("score", "equally"), [(0.75, [False]), (0.5, [True]), (0.6, [])])
def test_marks_are_weighed_as_the_group_weighs_them(score, equally):
    def sample(number, mark):
        return {"doc_id": number, "doc_hash": "0", "filter": "none", "metrics": ["acc"], "acc": mark}

    samples = {"a": [sample(number, 1) for number in range(3)], "b": [sample(0, 0)]}
    found = marks_by_question({"both/acc": score, "a/acc": 1, "b/acc": 0}, {"both": ["a", "b"]}, samples)
    assert [marks["tasks_count_equally"] for marks in found.values()] == equally


@pytest.mark.slow
def test_lm_eval_s_group_is_judged_as_one_and_the_base_model_answers_it_once(school, tmp_path):
    changes = write_benchmarks(tmp_path) | {"eval__harness__tasks": "[mmlu]", "train__schedule__epochs": 1}
    first = school.run("group", "chat", until="gate", **changes)
    (finding,) = [each for each in first.json["gate"]["findings"] if "mmlu" in each["what"]]
    scores = first.json["eval"]["scores"]
    assert finding["difference"]["prompts"] == 16 and finding["difference"]["interval"]
    assert finding["difference"]["champion"] == pytest.approx(scores["base"]["mmlu/acc"])
    assert "by_question" not in read_json(school.run_folder("group") / "eval" / "lm_eval.json")
    second = school.run("group-again", "chat", until="eval_report", train__optimizer__lr=0.001, **changes)
    assert "base model: its benchmark scores are known" in second.err and "new model: its" not in second.err
    assert second.json["eval"]["scores"]["base"] == scores["base"]
    write_benchmarks(tmp_path, questions=9)
    assert "are known" not in school.run("group-changed", "chat", until="eval_report", **changes).err
