"""What is loaded, merged, scored and exported, against stock Transformers and PEFT."""

import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer

from mindxtrain_assets.core.errors import InputError, StageError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.metrics import harness
from mindxtrain_assets.metrics.questions import Question
from mindxtrain_assets.metrics.replies import ask
from mindxtrain_assets.metrics.scorer import Scorer
from mindxtrain_assets.model.chat_model import ChatModel
from mindxtrain_assets.model.encoding.chat import CHATML, ChatEncoder
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.loading import load_model, load_trained
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import make_runner
from mindxtrain_assets.model.merged import write_merged
from tests.support import chat, sets, tiny_config, tiny_model
from tests.tasks import save_seeing_model

ASKED = chat("Which index was rebuilt?", "")["messages"][:1]
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
HYBRID = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
# Those of the built-in recipes, but for Instella, whose code comes with its weights; and Gemma, GPT-2, gpt-oss.
FAMILIES = {
    "llama": {},
    "qwen3": {"tie_word_embeddings": False},
    "qwen3_moe": EXPERTS,
    "qwen3_5": HYBRID,
    "qwen3_5_moe": HYBRID | EXPERTS | {"shared_expert_intermediate_size": 16},
    "qwen3_vl": {},
    "gemma2": {},
    "gemma3_text": {},
    "gpt2": {},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2},
}
ADAPTERS = {
    "ia3": lambda: peft.IA3Config(target_modules=["v_proj", "down_proj"], feedforward_modules=["down_proj"]),
    "loha": lambda: peft.LoHaConfig(target_modules=["v_proj"], alpha=32),
    "dora": lambda: peft.LoraConfig(target_modules=["v_proj"], use_dora=True),
    "tied input": lambda: peft.LoraConfig(target_modules=["embed_tokens"]),
    "tied output": lambda: peft.LoraConfig(target_modules=["lm_head"]),
    "both tied": lambda: peft.LoraConfig(target_modules=["embed_tokens", "lm_head"]),
    "kept tied": lambda: peft.LoraConfig(target_modules=["embed_tokens"], ensure_weight_tying=True),
    "saved head": lambda: peft.LoraConfig(target_modules=["v_proj"], modules_to_save=["lm_head"]),
    "token rows": lambda: peft.LoraConfig(target_modules=["v_proj"], trainable_token_indices=[1, 2]),
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def base(model_dir, tmp_path):
    return shutil.copytree(model_dir, tmp_path / "base")


def stock(folder):
    sees = AutoConfig.from_pretrained(folder).model_type == "qwen3_vl"
    return (AutoModelForImageTextToText if sees else AutoModelForCausalLM).from_pretrained(folder).eval()


def save_adapter(base, config=None):
    torch.manual_seed(0)
    config = config or peft.LoraConfig(target_modules="all-linear")
    config.task_type = "CAUSAL_LM"
    model = peft.get_peft_model(stock(base), config)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder := base.with_name("adapter"))
    return folder


def tokens_of(folder):
    return AutoTokenizer.from_pretrained(folder).apply_chat_template(ASKED, add_generation_prompt=True)["input_ids"]


def logits(model, tokens):
    return model(input_ids=torch.tensor([tokens])).logits.detach()


def change(path, **keys):
    write_json(path, read_json(path) | keys)


def assert_exports_as_peft_answers(base, adapter):
    tokens = tokens_of(base)
    expected = logits(peft.PeftModel.from_pretrained(stock(base), adapter), tokens)
    assert (expected - logits(stock(base), tokens)).abs().max() > 0.05
    torch.testing.assert_close(logits(load_trained(base, adapter, Execution()), tokens), expected, atol=1e-3, rtol=0)
    exported = stock(folder := write_merged(base, adapter, base.with_name("merged"), Execution()))
    torch.testing.assert_close(logits(exported, tokens), expected, atol=1e-3, rtol=0)
    assert tokens_of(folder) == tokens
    assert exported.config.tie_word_embeddings == (exported.lm_head.weight is exported.get_input_embeddings().weight)
    return exported


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_exported_with_its_tokens_logits_and_both_end_tokens(base, family):
    if family == "qwen3_vl":
        save_seeing_model(base)
    elif family.startswith("qwen3_5"):  # Published with a vision tower, which is left out.
        tower = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 4, "out_hidden_size": 64}
        text = tiny_config(f"{family}_text", **FAMILIES[family]).to_dict()
        config = AutoConfig.for_model(family, text_config=text, vision_config=tower, tie_word_embeddings=True)
        AutoModelForImageTextToText.from_config(config, dtype=torch.float32).save_pretrained(base)
    else:
        tiny_model(family, **FAMILIES[family]).save_pretrained(base)
    change(base / "generation_config.json", eos_token_id=[2, 0])
    assert assert_exports_as_peft_answers(base, save_adapter(base)).generation_config.eos_token_id == [0, 2]


@pytest.mark.parametrize("kind", ADAPTERS)
def test_any_adapter_that_can_be_merged_answers_as_under_peft(base, kind):
    assert_exports_as_peft_answers(base, save_adapter(base, ADAPTERS[kind]()))


@pytest.mark.parametrize(
    ("config", "name"),
    [
        (peft.PromptTuningConfig(num_virtual_tokens=4), "PROMPT_TUNING"),
        (peft.LoraConfig(target_modules=["v_proj"], alora_invocation_tokens=[1], task_type="CAUSAL_LM"), "aLoRA"),
    ],
)
def test_an_adapter_that_cannot_be_merged_is_refused_by_name(base, config, name):
    with pytest.raises(InputError, match=name):
        load_trained(base, save_adapter(base, config), Execution())


def test_a_merge_or_an_export_that_changes_the_answers_is_refused(base, monkeypatch):
    adapter = save_adapter(base, ADAPTERS["dora"]())
    with monkeypatch.context() as patch, pytest.raises(InputError, match="without changing its answers"):
        patch.setattr("peft.tuners.lora.Linear.merge", lambda *_, **__: None)
        load_trained(base, adapter, Execution())
    for file, keys, expected in (
        ("config.json", {"hidden_act": "relu"}, "as another model"),
        ("generation_config.json", {"eos_token_id": [5]}, "would stop at"),
    ):
        spoil = lambda folder, _, file=file, keys=keys: change(folder / file, **keys)  # noqa: E731
        monkeypatch.setattr("mindxtrain_assets.model.merged._spell_for_older_readers", spoil)
        with pytest.raises(StageError, match=expected):
            write_merged(base, adapter, base.with_name("merged"), Execution())


@pytest.mark.parametrize("fault", ["missing", "unexpected", "mismatched"])
@pytest.mark.parametrize("of_adapter", [False, True])
def test_every_tensor_is_accounted_for(base, of_adapter, fault):
    adapter = save_adapter(base)
    tensors = load_file(path := next((adapter if of_adapter else base).glob("*.safetensors")))
    name = next(name for name in tensors if "layers.1.mlp.up_proj" in name)
    if fault == "missing":
        del tensors[name]
    elif fault == "unexpected":
        tensors[name.replace("layers.1", "layers.2")] = tensors[name].clone()
    else:
        tensors[name] = tensors[name][1:].clone()
    save_file(tensors, path)
    with pytest.raises(InputError, match=r"layers\.\d\.mlp\.up_proj"):
        load_trained(base, adapter, Execution())
    with pytest.raises(InputError, match=r"layers\.\d\.mlp\.up_proj"):
        ChatModel(base, adapter, Execution()).answer([ASKED], True, 1)


def test_an_adapter_in_the_folder_of_the_base_is_refused(base):
    shutil.copytree(save_adapter(base), base, dirs_exist_ok=True)
    with pytest.raises(InputError, match=r"base/adapter_config\.json"):
        load_model(base, Execution())


def test_the_generation_settings_of_a_base_neither_bend_a_task_nor_keep_it_from_being_saved(base):
    from lm_eval.api.instance import Instance

    tokenizer = AutoTokenizer.from_pretrained(base)
    asked = tokenizer("The index", return_tensors="pt")
    expected = stock(base).generate(**asked, max_new_tokens=24)
    change(base / "generation_config.json", repetition_penalty=0.1, temperature=0.6, do_sample=False)
    assert not torch.equal(stock(base).generate(**asked, max_new_tokens=24), expected)

    model = load_model(base, Execution())
    request = Instance("generate_until", {}, ("The index", {"until": ["never"], "max_gen_toks": 24}), 0)
    (answer,) = harness.in_process(model, tokenizer).generate_until([request], disable_tqdm=True)
    assert answer == tokenizer.decode(expected[0, asked["input_ids"].shape[1] :], skip_special_tokens=True)
    model.generation_config.eos_token_id = [0, 2]
    model.save_pretrained(base.with_name("saved"))


@pytest.mark.slow
def test_an_imported_model_is_asked_in_its_own_template(cli, recipe_file, first, model_dir, base):
    (base / "chat_template.jinja").write_text("Dear reader: " + CHATML)
    own, tokenizer = stock(base), AutoTokenizer.from_pretrained(base)
    tokens = tokens_of(base)
    said = tokenizer.decode(own.generate(torch.tensor([tokens]), max_new_tokens=6)[0, len(tokens) :])
    speaker = ChatModel(model_dir, base, Execution())
    assert speaker.answer([ASKED], True, 6) == [said.strip()] != speaker.answer([ASKED], False, 6)

    assert cli("eval", recipe_file, "-c", base, *sets(eval__holdout__max_prompts=1, quantize__enabled=False)).code == 0
    sample = read_json(next(cli.home.glob("runs/tiny-*/eval/samples.jsonl")))
    for who, folder in (("new", base), ("base", model_dir)):
        loss, count = 0, 0
        for answer in sample["references"]:
            render = AutoTokenizer.from_pretrained(folder).apply_chat_template
            start = len(render(sample["messages"], add_generation_prompt=True)["input_ids"])
            whole = torch.tensor([render([*sample["messages"], chat("", answer)["messages"][1]])["input_ids"][:-1]])
            labels = whole.masked_fill(torch.arange(whole.shape[1]) < start, -100)
            loss += own(whole, labels=labels).loss.item() * (whole.shape[1] - start)
            count += whole.shape[1] - start
        assert (sample[who]["loss"], sample[who]["tokens"]) == (pytest.approx(loss, rel=2e-3), count)


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("path", ["isolated", "tree_segments"])
def test_experts_are_balanced_as_by_transformers(path, checkpointing):
    model = tiny_model("qwen3_moe", **EXPERTS, router_aux_loss_coef=0.5).train()
    rows = [Sequence("a", (5, 6, 7, 8, 9, 10, 2), 4), Sequence("b", (5, 6, 7, 8, 11, 2), 4)]
    expected = 0
    for row in rows:
        tokens = torch.tensor([row.tokens])
        targets = tokens.masked_fill(torch.arange(tokens.shape[1]) < row.answer_start, -100)[:, 1:]
        output = model(tokens[:, :-1], labels=targets, shift_labels=targets, output_router_logits=True)
        expected += output.loss * row.answer_length / 5
    expected.backward()
    gradients = [parameter.grad for parameter in model.parameters()]
    model.zero_grad()
    if checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    assert make_runner(model, Execution(attention_path=path)).backward(rows).item() == pytest.approx(expected.item())
    torch.testing.assert_close([parameter.grad for parameter in model.parameters()], gradients)


def test_a_long_prompt_shortens_only_its_own_answer(model_dir, tmp_path):
    model, encoder = tiny_model(max_position_embeddings=24).eval(), ChatEncoder(model_dir)
    prompts = [(5, 6, 7), tuple(range(5, 27))]
    questions = [Question("", "", "", "", [], each, [Sequence("", (*each, 2), len(each))]) for each in prompts]
    expected = [
        encoder.decode(model.generate(torch.tensor([each]), max_new_tokens=room)[0, len(each) :].tolist())
        for each, room in zip(prompts, (10, 2), strict=True)
    ]
    model.save_pretrained(tmp_path)
    scorer = Scorer(tmp_path, None, Execution(), False, tmp_path, [])
    assert [reply["text"] for reply in ask(scorer, encoder, questions, 10)] == expected
