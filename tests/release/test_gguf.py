"""GGUF files, and the real llama-server and ollama on them."""

import json
import shutil
from contextlib import contextmanager

import openai
import pytest
import torch
from gguf import GGUFReader
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.core.errors import InputError, StageError
from mindxtrain_assets.model.encoding.chat import CHATML, ChatEncoder
from mindxtrain_assets.release.gguf import Unconvertible, export
from mindxtrain_assets.release.gguf.architectures import settings_of
from mindxtrain_assets.release.gguf.reading import worst_error
from mindxtrain_assets.release.gguf.vocabulary import SPLITTERS, Vocabulary
from mindxtrain_assets.release.gguf.writing import write_gguf
from mindxtrain_assets.release.serving import launched
from tests.release.server.serving import HELLO, WITH_TOOLS, Client, tool
from tests.support import holding, save_tokenizer, tiny_config, tiny_model

EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
HYBRID = {
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention"],
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.5,
        "mrope_section": [3, 3, 2],
    },
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
}
SCALED = {"rope_theta": 1e4, "factor": 8.0, "original_max_position_embeddings": 128}
LLAMA_3 = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
# Each with the splitter of its tokenizer.
FAMILIES = {
    "llama 3": ("llama", "llama-bpe", {"rope_parameters": LLAMA_3, "attention_bias": True}),
    "mistral": ("mistral", None, {"sliding_window": None, "rope_parameters": SCALED | {"rope_type": "linear"}}),
    "qwen2": ("qwen2", "qwen2", {"rope_parameters": SCALED | {"rope_type": "yarn"}}),
    "qwen3": ("qwen3", "qwen2", {"head_dim": 32}),
    "qwen3 moe": ("qwen3_moe", "qwen2", EXPERTS | {"norm_topk_prob": True}),
    "qwen3.5": ("qwen3_5_text", "qwen35", HYBRID),
    "qwen3.5 moe": ("qwen3_5_moe_text", "qwen35", HYBRID | EXPERTS | {"shared_expert_intermediate_size": 32}),
}
LONG = [{"role": "user", "content": "The index of 12345 routes was rebuilt, and it's naïve. " * 6}]


@pytest.fixture
def fleet(fleet):
    yield fleet
    for folder in fleet.home.glob("**/serve/*"):
        launched.end(folder)


@pytest.fixture
def llama_server():
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on PATH")


def save_sentencepiece(folder):
    """As Llama 2's: a space is a letter, and an unknown character is its bytes."""
    trained, ends = Tokenizer(models.BPE()), ["<unk>", "<|im_start|>", "<|im_end|>"]
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    texts = [LONG[0]["content"].replace("ï", "i"), "Hello user assistant. What is it?"]
    trained.train_from_iterator(texts, trainers.BpeTrainer(special_tokens=ends, show_progress=False))
    learned = json.loads(trained.to_str())["model"]
    pieces = dict.fromkeys([*ends, *(f"<0x{byte:02X}>" for byte in range(256)), *learned["vocab"]])
    vocabulary, merges = {piece: index for index, piece in enumerate(pieces)}, list(map(tuple, learned["merges"]))
    whole = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    whole.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    whole.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    whole.add_special_tokens(ends)
    PreTrainedTokenizerFast(tokenizer_object=whole, eos_token=ends[2], chat_template=CHATML).save_pretrained(folder)


def save_family(folder, name):
    """A random model with no gain or bias at its neutral value. It writes only printable ASCII."""
    kind, splitter, changes = FAMILIES[name]
    if splitter:
        tokenizer = AutoTokenizer.from_pretrained(save_tokenizer(folder, WITH_TOOLS))
        split = pre_tokenizers.Split(Regex(SPLITTERS[splitter][0]), "isolated")
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
        tokenizer.save_pretrained(folder)
    else:
        save_sentencepiece(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = tiny_model(kind, vocab_size=672, tie_word_embeddings=False, **changes).eval().requires_grad_(False)
    for parameter in (each for each in model.parameters() if each.ndim == 1):
        parameter += 0.2 * torch.randn_like(parameter)
    texts = [tokenizer.decode([token]) for token in range(672)]
    model.lm_head.weight[[not (text.strip() and text.isascii() and text.isprintable()) for text in texts]] = 0
    model.lm_head.weight[:3] = 0
    model.save_pretrained(folder)
    return model


@contextmanager
def on_llamacpp(fleet, *more):
    more += ("--port", free_port(), "--server-arg=--threads", "--server-arg=1")
    served = fleet("serve", "-g", "two", "--to", "llamacpp", "--json", *more).json
    yield Client(served["url"], served["model"])
    assert fleet("serve", "--to", "llamacpp", "--stop", "--json").json["status"] == "stopped"


@pytest.mark.parametrize("kind", ["f32", "f16", "bf16", "q8_0"])
def test_each_type_reads_back_and_a_changed_tensor_does_not(model_dir, tmp_path, kind):
    model, path = tiny_model().requires_grad_(False), tmp_path / "m.gguf"
    write_gguf(path, "m", model, vocabulary := Vocabulary(ChatEncoder(model_dir), 640), kind)
    types = {tensor.name: tensor.tensor_type.name.lower() for tensor in GGUFReader(path).tensors}
    assert (types["blk.1.ffn_up.weight"], types["output_norm.weight"], "output.weight" in types) == (kind, "f32", False)
    assert (worst_error(path, model) == 0) == (kind == "f32")
    model.model.layers[1].mlp.up_proj.weight[0] = 1e5
    with pytest.raises(StageError, match=r"blk\.1\.ffn_up"):
        worst_error(path, model)
    with pytest.raises(InputError, match="bf16"):
        write_gguf(path, "m", model, vocabulary, "f16")


@pytest.mark.parametrize(
    ("kind", "changes", "why"),
    [
        ("gemma2", {}, "gemma2"),
        ("mistral", {"sliding_window": 9}, "sliding window"),
        ("llama", {"hidden_act": "gelu"}, "stock"),
        ("qwen3_moe", EXPERTS | {"norm_topk_prob": False}, "normalize"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 2.0}}, "dynamic"),
    ],
)
def test_what_llama_cpp_would_compute_otherwise_is_refused(kind, changes, why):
    with pytest.raises(Unconvertible, match=why):
        settings_of(tiny_config(kind, **changes))


def test_a_splitter_that_llama_cpp_lacks_is_refused(model_dir):
    (encoder := ChatEncoder(model_dir)).tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    with pytest.raises(Unconvertible, match="splits text"):
        Vocabulary(encoder, 640)


def test_an_export_is_signed_made_once_and_refused_once_changed_or_tainted(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(export.LlamaCpp, "is_installed", lambda _: False)
    out = tmp_path / "two.gguf"
    first = fleet("export", "gguf", "-o", out, "--json")
    assert (first.json["generation"], first.json["parity"]) == ("two", None) and "not on PATH" in first.err
    again = fleet("export", "gguf", "--json")
    assert "converting" in first.err and "converting" not in again.err
    assert fleet("export", "gguf", "--verify", out, "--json").json == first.json
    assert fleet("receipt", fleet.run_folder("two")).code == 0
    own = fleet.run_folder("two") / "serve" / "gguf" / "model.f16.gguf"
    own.write_bytes(own.read_bytes()[:-1] + b"x")
    assert fleet("export", "gguf", "--verify", own).code == 2
    assert "converting" in fleet("export", "gguf").err and own.read_bytes() == out.read_bytes()
    (mine := tmp_path / "mine.gguf").write_text("mine")
    assert "--force" in fleet("export", "gguf", "-o", mine).err and mine.read_text() == "mine"
    assert "among the runs" in fleet("export", "gguf", "-o", fleet.run_folder("two") / "a.gguf").err
    fleet("audit", "forget", fleet.first_trained_by("two")[0]["row_id"])
    assert fleet("export", "gguf", "-g", "two").code == fleet("export", "gguf", "--verify", out).code == 4


def test_a_release_s_signature_covers_its_gguf_which_shows_no_path(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(export.LlamaCpp, "is_installed", lambda _: False)
    out = tmp_path / "release"
    assert fleet("publish", "--out", out, "--gguf", "q8_0", "--force").code == 0
    assert fleet("receipt", out).code == 0 and (out / "Modelfile").read_text().startswith("FROM ./model.q8_0.gguf\n")
    assert holding(out, str(tmp_path.parent)) == []
    (out / "model.q8_0.gguf").write_bytes(b"GGUF")
    assert fleet("receipt", out).code == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_llama_cpp_gives_each_family_s_tokens_and_probabilities(llama_server, fleet, tmp_path, name):
    model = save_family(folder := tmp_path / "own" / "model", name)
    asked = ChatEncoder(folder).prompt_tokens(LONG)
    expected = model(torch.tensor([asked])).logits[0, -1].log_softmax(-1).topk(10)
    with on_llamacpp(fleet, "-c", folder, "--gguf-type", "f32") as server:
        assert (
            server.http.post(server.url.replace("/v1", "/tokenize"), json={"messages": LONG}).json()["tokens"] == asked
        )
        found = server.ask(LONG, max_tokens=1, logprobs=True, top_logprobs=10).choices[0].logprobs.content[0]
    assert found.id == expected.indices[0]
    assert [each.logprob for each in found.top_logprobs] == pytest.approx(expected.values.tolist(), abs=0.01)


@pytest.mark.slow
def test_behind_our_front_llama_cpp_obeys_or_refuses_each_field(llama_server, fleet, tmp_path):
    save_family(folder := tmp_path / "own" / "model", "qwen3")
    with on_llamacpp(fleet, "-c", folder, "--gguf-type", "f32") as server:
        whole = server.text()
        assert whole == "".join(server.pieces()[0]) == server.text(temperature=1, extra_body={"top_k": 1})
        assert server.text(stop=whole[8:11]) == whole[: whole.index(whole[8:11])]
        assert server.ask(max_tokens=None, max_completion_tokens=3).usage.completion_tokens == 3
        sampled = {"temperature": 0.3, "extra_body": {"top_k": 20}}
        assert server.text(seed=-1, **sampled) == server.text(seed=-1, **sampled) != server.text(seed=2, **sampled)
        assert len({each.message.content for each in server.ask(n=3, **sampled).choices}) == 3
        letter = ChatEncoder(folder).tokenizer.convert_tokens_to_ids("q")
        assert server.text(logit_bias={str(letter): 100}) == "q" * 16
        flag = {"type": "json_schema", "json_schema": {"name": "flag", "schema": {"enum": ["yes", "no"]}}}
        assert json.loads(server.text(response_format=flag, max_tokens=60)) in ("yes", "no")
        assert server.ask(logprobs=True).choices[0].logprobs.content[0].top_logprobs == []
        assert list(server.ask(stream=True, stream_options={"include_usage": True}))[-1].usage.completion_tokens == 16
        half = ChatEncoder(folder).tokenizer("🙂")["input_ids"][0]
        assert set(server.text(logit_bias={str(half): 100}, max_tokens=2)) <= {"\ufffd"}
        for param, fields in (("mirostat", {"mirostat": 1}), ("max_tokens", {"max_tokens": 2000})):
            with pytest.raises(openai.BadRequestError) as refused:
                server.ask(stream=True, extra_body=fields)
            assert refused.value.param == param
        with pytest.raises(openai.PermissionDeniedError):
            server.ask(extra_headers={"Origin": "http://a.example"})


@pytest.mark.slow
def test_an_export_is_tried_in_llama_cpp_and_a_generation_is_served_from_it(llama_server, fleet):
    assert fleet("export", "gguf", "--json").json["parity"].startswith("equal on the hold-out prompt")
    assert fleet("status", "--json").json["served"] == []
    with on_llamacpp(fleet) as server:
        said = fleet("chat", "note ann90201: cache", "--max-tokens", 16).out.strip()
        assert server.text(messages=[{"role": "user", "content": "note ann90201: cache"}]) == said
        with pytest.raises(openai.BadRequestError, match="leaves out the tools"):
            server.ask(tools=[tool("tide")])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen3", "qwen3 moe", "qwen3.5"])
def test_ollama_answers_as_a_qwen_checkpoint_through_gguf(fleet, ollama, tmp_path, name):
    model, encoder = save_family(folder := tmp_path / "own" / "model", name), ChatEncoder(folder)
    served = fleet("serve", "-g", "two", "-c", folder, "--to", "ollama", "--gguf-type", "f32", "--json").json
    asked = encoder.prompt_tokens(HELLO)
    made = model.generate(torch.tensor([asked]), max_new_tokens=8, do_sample=False)[0, len(asked) :]
    reply = Client(served["url"], served["model"]).ask(max_tokens=8, temperature=0)
    assert (reply.choices[0].message.content.strip(), reply.usage.prompt_tokens) == (
        encoder.decode(made).strip(),
        len(asked),
    )
    assert not list(fleet.home.rglob("merged"))
