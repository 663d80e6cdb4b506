import peft
import pytest
import torch

from mindxtrain_assets.model.engine.loading import load_model, load_trained
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.release.server import lora

VARIANTS = [{"use_dora": True}, {"use_rslora": True}, {"alpha_pattern": {"v_proj": 3}}, {"target_modules": ["lm_head"]}]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("variant", [{}, *VARIANTS], ids=str)
def test_only_a_plain_adapter_is_merged_without_peft_and_to_the_same_weights(model_dir, tmp_path, monkeypatch, variant):
    execution, through_peft = Execution(attention_path="isolated"), []
    settings = {"task_type": "CAUSAL_LM", "r": 4, "lora_alpha": 12, "target_modules": ["v_proj", "down_proj"]}
    adapted = peft.get_peft_model(load_model(model_dir, execution), peft.LoraConfig(**settings | variant))
    for name, parameter in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.1)
    adapted.save_pretrained(tmp_path)
    monkeypatch.setattr(lora, "load_trained", lambda *given: through_peft.append(given) or load_trained(*given))
    found, expected = (load(model_dir, tmp_path, execution).state_dict() for load in (lora.load_merged, load_trained))
    torch.testing.assert_close(found, expected)
    assert bool(through_peft) == bool(variant)
