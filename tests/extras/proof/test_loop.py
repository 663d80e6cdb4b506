import json

import pytest

from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.extras.proof.feedback import Feedback, last_feedback
from tests.support import Program, sets, tiny_model

LINE_OF_1X = {"timestamp": 1.5, "run_id": "old", "params": {"epochs": 24, "grad_accum": 2, "per_device": 1}}


@pytest.mark.parametrize(
    ("passed", "score", "epochs", "grad_accum"), [(False, 0.3, 38, 1), (True, 0.01, 28, 2), (True, 0.3, 24, 2)]
)
def test_feedback_sets_the_next_run(passed, score, epochs, grad_accum):
    following = Feedback(**LINE_OF_1X, passed=passed, classroom_score=score).next_params
    assert (following.epochs, following.grad_accum) == (epochs, grad_accum)


def test_feedback_is_of_one_script_and_a_damaged_line_is_named(tmp_path):
    lines = [LINE_OF_1X | {"passed": True, "classroom_score": 1, "script": each} for each in (None, "other")]
    (tmp_path / "autotune").mkdir()
    (path := tmp_path / "autotune" / "feedback.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert [last_feedback(tmp_path, each).script for each in ("mine", "other")] == [None, "other"]
    path.write_text("\n{")
    with pytest.raises(ValueError, match=r"feedback\.jsonl:2"):
        last_feedback(tmp_path, "mine")


@pytest.mark.slow
def test_a_trained_model_passes_and_an_untrained_adapter_fails(tmp_path, model_dir, judges):
    from peft import LoraConfig, get_peft_model

    cli = Program(tmp_path / "home")
    command = ["prove", "--persona", "mentor", "--base-model", model_dir, "--board-model", "yes", "--json"]
    command += sets(mei="{context_tiers: [32], requests: 2, new_tokens: 4}")
    result = cli(*command, *sets(train__method="{kind: full}", train__optimizer__lr=0.003)).json
    assert (result["passed"], result["boardroom_outcome"], result["rows"]) == (True, "approved", 7)
    assert result["classroom"]["recall"] > result["classroom"]["paraphrases"]["before_voice"] + 0.1
    assert cli("receipt", cli.run_folder(result["run_id"])).code == cli("classroom", result["run_id"]).code == 0

    get_peft_model(tiny_model(), LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path / "blank")
    failed = cli(*command, "--run-id", "blank", *sets(train__import_checkpoint=tmp_path / "blank"))
    blank = json.loads(failed.out)
    assert (failed.code, blank["classroom"]["imprint_delta"], blank["boardroom_outcome"]) == (4, 0, "rejected")
    assert [line["run_id"] for line in read_jsonl(cli.home / "autotune" / "feedback.jsonl")] == [result["run_id"]]
