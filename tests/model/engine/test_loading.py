import pytest
import torch

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.model.engine.adapter import add_adapter
from mindxtrain_assets.model.engine.loading import load_model, load_trained
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.recipe.methods import Lora
from tests.support import tiny_model


def test_merging_into_bfloat16_rounds_once(model_dir, first_folder):
    checkpoint = first_folder / "checkpoint"
    exact = load_trained(model_dir, checkpoint, Execution())
    rough = load_trained(model_dir, checkpoint, Execution(dtype="bfloat16"))
    base = load_model(model_dir, Execution())
    assert {parameter.dtype for parameter in rough.parameters()} == {torch.bfloat16}
    tokens = torch.arange(3, 40)[None]
    gap = (rough(tokens).logits - exact(tokens).logits).abs().max()
    assert gap < 0.1 * (base(tokens).logits - exact(tokens).logits).abs().max()


@pytest.mark.parametrize(("target", "expected"), [("q_prj", "Did you mean q_proj"), ("lm_head", "cannot be adapted")])
def test_a_target_module_that_would_not_train_is_refused(target, expected):
    with pytest.raises(InputError, match=expected):
        add_adapter(tiny_model(), Lora(kind="lora", target_modules=("v_proj", target)), Execution())
