import json
import re

import jsonschema
import pytest
import yaml

from mindxtrain_assets.recipe.load import built_in_names, built_in_path, load_recipe
from mindxtrain_assets.recipe.reference import json_schema, reference
from mindxtrain_assets.recipe.validation import all_keys
from tests.support import REPOSITORY, sets, shared, tiny_config

QWEN3_8B = {"vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36}
QWEN3_8B |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "tie_word_embeddings": False}


def test_every_1x_name_is_built_in():
    table = shared("spec/recipe.md").read_text().partition("## Built-in")[2]
    names = {name.replace("M_", "mindx_fallback_qwen3_1_5b_") for name in re.findall(r"^\| (\w+_\w+) \|", table, re.M)}
    assert len(names) == 17 and names | {"quickstart", "classify", "tool_agent"} == set(built_in_names())


@pytest.mark.parametrize("name", built_in_names())
def test_each_passes_the_check_and_the_schema_and_can_be_exported(cli, name):
    from mindxtrain_assets.recipe.applicability import refuse_unsupported

    recipe = load_recipe(name)
    refuse_unsupported(recipe)
    for text in (built_in_path(name).read_text(), recipe.snapshot()):
        jsonschema.Draft202012Validator(json_schema()).validate(yaml.safe_load(text))
    exported = yaml.safe_load(cli("export", "axolotl", name, *["--data", "rows.jsonl"] * (name == "quickstart")).out)
    assert (exported["base_model"], exported["learning_rate"]) == (recipe.model.name, recipe.train.optimizer.lr)
    assert ("fsdp_config" in exported) == (recipe.hardware.gpus == 8)
    assert exported.get("rl") == (recipe.train.method.kind if name[-2:] == "po" else None)


def test_the_exported_hooks_read_rows_and_reward_answers():
    from mindxtrain_assets.export import hooks

    row = hooks.prompts({})({"question": "1 + 1?", "answer": "#### 2"})
    answers = [[{"role": "assistant", "content": text}] for text in ("It is 2.", "3")]
    assert hooks.exact_answer([row["prompt"]] * 2, answers, [row["reference"]] * 2) == [1, 0]


def test_the_generated_files_are_current_and_explain_every_key():
    """`make docs` writes them."""
    assert json.loads((REPOSITORY / "recipes" / "recipe.schema.json").read_text()) == json_schema()
    assert (REPOSITORY / "docs" / "recipe-reference.md").read_text() == reference()
    assert "|  |" not in reference()
    keys, text = list(all_keys()), reference()
    leaves = {key for key in keys if not any(other.startswith(f"{key}.") for other in keys)}
    assert [key for key in leaves if "train.method." not in key and f"`{key}`" not in text] == []
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(load_recipe("quickstart").snapshot().replace("lr:", "rate:")), json_schema())


def test_memory_is_estimated_from_the_config_alone(cli, tmp_path):
    tiny_config("qwen3", **QWEN3_8B).save_pretrained(tmp_path)

    def check(name, **changes):
        return cli("recipe", "check", name, "--json", *sets(model__name=tmp_path, **changes))

    lora, full, sharded = (
        check(name).json["memory"] for name in ("qwen3_8b_sft_lora", "qwen3_8b_sft_full", "qwen3_8b_cpt")
    )
    assert lora["parameters"] == 8_190_735_360 and lora["terms"]["frozen weights"] == 16.38
    assert full["terms"]["optimizer"] == full["terms"]["trained weights and gradients"] == 65.53
    assert lora["gb_per_gpu"] < sharded["gb_per_gpu"] < full["gb_per_gpu"] < 192
    assert not check("qwen3_8b_sft_full", hardware__expected_hbm_gb=80).json["memory"]["fits"]
    assert "Did you mean q_proj" in check("qwen3_8b_sft_lora", train__method__target_modules="[q_prj]").err
    absent = cli("recipe", "check", "qwen3_8b_sft_lora", "--json", "--set", "model.name=nobody/nothing").json
    assert absent["memory"] is None and "not estimated" in absent["notes"][-1]


@pytest.mark.parametrize(
    ("name", "model_type"),
    [
        ("qwen3_30b_a3b_lora", "qwen3_moe"),
        ("qwen3_6_27b_lora", "qwen3_5"),
        ("qwen3_6_35b_a3b_lora", "qwen3_5_moe"),
        ("qwen3_vl_8b_sft", "qwen3_vl"),
    ],
)
def test_the_adapted_layers_exist_in_the_architecture(cli, tmp_path, name, model_type):
    from transformers import AutoConfig

    AutoConfig.for_model(model_type).save_pretrained(tmp_path)
    assert cli("recipe", "check", name, "--json", *sets(model__name=tmp_path)).json["memory"]["terms"]["optimizer"]
