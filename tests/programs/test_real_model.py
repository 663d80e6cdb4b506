"""The main job with the real model, which is downloaded from the Hugging Face Hub."""

import json
import subprocess

import pytest

from tests.support import PROGRAM, REPOSITORY, Program

pytestmark = pytest.mark.slow


def test_the_quickstart_model_answers_in_the_dream_format(tmp_path):
    """On the real dreams where they are present, and otherwise on the sample corpus."""
    cli, dreams = Program(tmp_path), REPOSITORY.parent / "shared" / "dreams"
    data = ["--data", str(dreams), "--set", "data.max_samples=320"] if dreams.exists() else []
    made = json.loads(
        subprocess.check_output([*PROGRAM, "run", "--name", "first", "--json", *data], env=cli.environment)
    )
    base, new = (made["eval"]["scores"][who] for who in ("base", "new"))
    assert new["holdout_json/valid_json"] >= 0.9 > base["holdout_json/valid_json"]
    assert new["holdout_loss/answer_loss"] < base["holdout_loss/answer_loss"] / 2
    assert made["gate"]["findings"][0]["result"] == "passed"
    assert cli("receipt", cli.run_folder("first") / "manifest.json").code == 0
