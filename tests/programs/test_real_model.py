"""Training with the real model, which is downloaded from the Hugging Face Hub."""

import pytest

from tests.support import REPOSITORY, Program, sets

pytestmark = pytest.mark.slow


def test_the_quickstart_model_answers_in_the_dream_format(tmp_path):
    """On the real dreams where they are present, and otherwise on the sample corpus."""
    cli, dreams = Program(tmp_path), REPOSITORY.parent / "shared" / "dreams"
    data = ["--data", dreams, *sets(data__max_samples=128)] if dreams.exists() else []
    brief = sets(quantize__enabled=False, eval__holdout__max_prompts=8, autotune__budget_seconds=15)
    made = cli("run", "--until", "eval_report", "--json", *data, *brief, *sets(train__batch__per_device=4)).json
    base, new = (made["eval"]["scores"][who] for who in ("base", "new"))
    assert new["holdout_json/valid_json"] >= 0.6 > base["holdout_json/valid_json"]
    assert new["holdout_loss/answer_loss"] < base["holdout_loss/answer_loss"] / 2
