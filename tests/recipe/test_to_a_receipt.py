"""Every built-in recipe, on its own architecture with tiny random weights, and rows in its own dataset's form."""

import pytest
import yaml

from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.recipe.load import built_in_names, load_recipe
from mindxtrain_assets.selftest.tiny import ARCHITECTURES
from tests.support import Program, chat, save_model, save_tokenizer, sets, write_benchmarks, write_rows
from tests.tasks import ASKED, FORMS, as_uri, picture, save_seeing_model

CANNOT_WORK = "instella_3b_lora"
RUN_ON_THEIR_TASKS = ("classify", "tool_agent")
FINEWEB = {"id": "<urn:uuid:1>", "dump": "CC-MAIN-2013-20", "url": "http://a.example", "file_path": "s3://a/b.warc.gz"}
FINEWEB |= {"language": "en", "language_score": 0.9, "token_count": 12, "score": 2.75, "int_score": 3}
DATASETS = {
    "HuggingFaceH4/ultrachat_200k": [chat(q, a) | {"prompt": q, "prompt_id": q} for q, a in ASKED],
    "HuggingFaceH4/ultrafeedback_binarized": [
        {"prompt": q, "prompt_id": q, "score_chosen": 8, "score_rejected": 3}
        | dict.fromkeys(("chosen", "messages"), chat(q, a)["messages"])
        | {"rejected": chat(q, "no")["messages"]}
        for q, a in ASKED
    ],
    "openai/gsm8k": FORMS["sums"],
    "HuggingFaceFW/fineweb-edu": [row | FINEWEB for row in FORMS["text"]],
    "HuggingFaceH4/llava-instruct-mix-vsft": [
        chat([{"type": "image"}, {"type": "text", "text": q}], [{"type": "text", "text": a}])
        | {"images": [as_uri(picture((number, 0, 0)))]}
        for number, (q, a) in enumerate(ASKED)
    ],
}


def save_with_a_vision_tower(folder, model_type):
    """Qwen3.6 is published as a Qwen3.5 that also sees."""
    import torch
    from transformers import AutoConfig, AutoModelForImageTextToText

    text = ARCHITECTURES[f"{model_type}_text"] | {"vocab_size": 640}
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64}
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, text_config=text, vision_config=vision)
    AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    return save_tokenizer(folder)


def shrunk(name, folder):
    if "Qwen3.6" in name:
        return save_with_a_vision_tower(folder, "qwen3_5_moe" if "A3B" in name else "qwen3_5")
    if "A3B" in name:
        return save_model(folder, "qwen3_moe", num_experts=4, num_experts_per_tok=2, moe_intermediate_size=32)
    if "VL" in name:
        return save_seeing_model(folder)
    return save_model(folder, "qwen3" if "Qwen3" in name else "llama")


def as_a_dataset(data, folder):
    write_rows(folder / "rows.jsonl", DATASETS[data.hf_id][:40])
    config = {"config_name": data.hf_config or "default", "data_files": [{"split": data.split, "path": "rows.jsonl"}]}
    (folder / "README.md").write_text(f"---\n{yaml.safe_dump({'configs': [config]})}---\n")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in built_in_names() if name not in (CANNOT_WORK, *RUN_ON_THEIR_TASKS)])
def test_it_runs_to_a_receipt(name, tmp_path, dreams, forked_ranks):
    recipe, cli = load_recipe(name), Program(tmp_path / "home")
    changes = {"model__name": shrunk(recipe.model.name, tmp_path / "model"), "model__revision": "null"}
    changes |= {"eval__holdout__max_prompts": 4, "eval__holdout__max_new_tokens": 8, "autotune__budget_seconds": 10}
    changes |= {"mei__requests": 1, "train__cpu_throttle__nice_level": 0}
    if recipe.data.source == "hf":
        changes["data__hf_id"] = as_a_dataset(recipe.data, tmp_path / "dataset")
    else:
        changes |= {"data__source": "mindx_dreams", "data__path": dreams, "data__max_samples": 24}
    if recipe.hardware.gpus == 8:
        changes |= {"hardware__gpus": 0, "train__fsdp__cpu_processes": 2}
    if recipe.eval.harness.tasks:
        changes |= write_benchmarks(tmp_path / "tasks")
    if recipe.train.method.sampled_tokens:
        changes["train__method__max_new_tokens"] = 24
    made = cli("run", name, "--until", "manifest", "--json", *sets(**changes)).json
    folder = cli.run_folder(recipe.meta.run_name)
    assert cli("receipt", folder).code == 0
    trained = read_json(folder / "lineage" / "checkpoint.json")["summary"]
    assert (trained["method"], trained["execution"]["processes"]) == (
        recipe.train.method.kind,
        min(2, recipe.processes),
    )
    if recipe.quantize.active:
        assert made["quantized"]["quantized_loss"] == pytest.approx(made["quantized"]["checkpoint_loss"], rel=0.05)
    assert ("mmlu/acc" in made["eval"]["scores"]["new"]) == bool(recipe.eval.harness.tasks)


def test_instella_is_not_promised_and_code_that_cannot_run_stops_a_run_at_once(cli, tmp_path, dreams):
    assert "is not expected to work" in cli("recipe", "check", CANNOT_WORK).err
    base = save_model(tmp_path / "model")
    (base / "old.py").write_text("from transformers.modeling_utils import long_gone\n\nclass Old: ...\n")
    write_json(
        base / "config.json", read_json(base / "config.json") | {"auto_map": {"AutoModelForCausalLM": "old.Old"}}
    )
    changes = sets(model__name=base, eval__harness__tasks=[])
    result = cli("run", CANNOT_WORK, "--name", "own-code", "--data", dreams, *changes)
    assert (result.code, "own code does not run under Transformers" in result.err) == (1, True), result.err
    assert not (cli.run_folder("own-code") / "snapshot").exists()
