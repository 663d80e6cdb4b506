"""Training with the real model, which is downloaded from the Hugging Face Hub."""

import pytest

from mindxtrain_assets.core.files import read_jsonl
from tests.support import REPOSITORY, Program, sets

pytestmark = pytest.mark.slow


@pytest.mark.longest
def test_the_quickstart_model_takes_on_the_dream_format(tmp_path):
    """On the real dreams where they are present, and otherwise on the sample corpus."""
    cli, dreams = Program(tmp_path), REPOSITORY.parent / "shared" / "dreams"
    brief = sets(data__max_samples=24, train__batch__per_device=3, autotune__budget_seconds=10)
    brief += sets(quantize__enabled=False, eval__holdout="{max_prompts: 2, max_new_tokens: 8}")
    made = cli("run", "--until", "eval_report", "--json", *["--data", dreams] * dreams.exists(), *brief).json
    base, new = (made["eval"]["scores"][who]["holdout_loss/answer_loss"] for who in ("base", "new"))
    assert new < 0.7 * base
    assert {
        sample["new"]["text"][:1] for sample in read_jsonl(cli.run_folder("quickstart") / "eval/samples.jsonl")
    } == {"{"}
