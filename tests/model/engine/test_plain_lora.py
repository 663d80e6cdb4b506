import peft
import pytest
import torch

from mindxtrain_assets.model.engine import loading
from mindxtrain_assets.model.engine.loading import load_adapted, load_model, load_trained
from mindxtrain_assets.model.engine.plan import Execution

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
    monkeypatch.setattr(loading, "load_adapted", lambda *given: through_peft.append(given) or load_adapted(*given))
    found = load_trained(model_dir, tmp_path, execution).state_dict()
    assert bool(through_peft) == bool(variant)
    monkeypatch.setattr(loading, "read_plain", lambda _: None)
    torch.testing.assert_close(found, load_trained(model_dir, tmp_path, execution).state_dict(), rtol=0, atol=0)
