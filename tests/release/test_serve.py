import json
import os
import shutil
import sys
from pathlib import Path
from typing import get_args

import openai
import psutil
import pytest

from mindxtrain_assets.clients.http import send
from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.core.hashing import digest_file
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.recipe.release import ServeTarget
from mindxtrain_assets.release import admission
from mindxtrain_assets.release.parity import is_what_remains_of
from mindxtrain_assets.release.serving import launched
from mindxtrain_assets.release.serving.options import Options
from mindxtrain_assets.release.targets import NAMES, target_named
from tests import bankml_stand_in, vllm_stand_in
from tests.fleet import write_day
from tests.graphs import build_definitions
from tests.services import mindx, service
from tests.support import chat, save_model, sets, write_rows

QUESTION = [{"role": "user", "content": "note ann90201: cache"}]
# Answers every prompt with the same words, or with NEVER never listens.
PARROT = """
import os, sys, time
sys.path.insert(0, {root!r})
from http.server import ThreadingHTTPServer
from tests import services
os.environ.get("NEVER") and time.sleep(60)
bind = ThreadingHTTPServer.__init__
ThreadingHTTPServer.__init__ = lambda s, _, h: bind(s, ("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), h)
with services.service(lambda r: {{}} if r.method == "GET" else services.completion(r, "Polly wants a cracker")):
    time.sleep(60)
"""


@pytest.fixture
def fleet(fleet):
    yield fleet
    for folder in fleet.home.glob("**/serve/*"):
        launched.end(folder)


def script(path, text, interpreter="/bin/sh"):
    path.write_text(f"#!{interpreter}\n{text}")
    path.chmod(0o755)
    return path


def after(argv, flag):
    return argv[argv.index(flag) + 1]


def answers_through_openai(url, model):
    client = openai.OpenAI(base_url=url, api_key="none", max_retries=0)
    asked = {"model": model, "messages": QUESTION, "temperature": 0, "max_tokens": 24}
    chunks = client.chat.completions.create(**asked, stream=True)
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
    assert streamed.strip() == client.chat.completions.create(**asked).choices[0].message.content.strip()
    return streamed.strip()


def test_dry_runs_show_native_lora_and_quantized_weights(cli, first, recipe_file):
    def rehearse(*more):
        return cli("serve", recipe_file, "--dry-run", *more).json

    assert "--quantization" not in rehearse()["argv"] and rehearse()["verdict"] == first["gate"]["verdict"]
    quantized = rehearse("-c", cli.run_folder("tiny") / "quantized", *sets(serve__tensor_parallel=8))
    assert quantized["verdict"] == "not judged"
    assert quantized["argv"][2].endswith("quantized") and quantized["would_fail_here"].startswith("no_gpu")
    assert [
        after(quantized["argv"], f"--{flag}") for flag in ("quantization", "tensor-parallel-size", "max-model-len")
    ] == ["quark", "8", "1024"]
    checkpoint = cli.run_folder("tiny") / "checkpoint"
    lora = rehearse("-c", checkpoint, "--tag", "x", "--server-arg=--api-key", "--server-arg=sesame")
    assert after(lora["argv"], "--lora-modules") == f"x={checkpoint}" and lora["env"]["VLLM_CPU_KVCACHE_SPACE"] == "4"
    assert "sesame" not in json.dumps(lora) and "--reasoning-parser" not in lora["argv"]
    sglang = rehearse("--to", "sglang", "-c", checkpoint)
    assert (sglang["model"], after(sglang["argv"], "--device")) == ("base:tiny", "cpu")
    assert rehearse("--merge")["argv"][2].endswith("ollama_push/merged")
    assert not {"serve", "ollama_push"} & {path.name for path in checkpoint.parent.iterdir()}


def test_recipes_and_the_command_line_offer_the_declared_targets(cli):
    assert sorted(get_args(ServeTarget)) == sorted(NAMES) and "|".join(NAMES) in cli("serve", "--help").out
    changed = Options(port=1, cpu_kvcache_gib=9, bankml_system="Hi", merge=True)
    assert {name: target_named(name).idle_options(changed) for name in NAMES} == {
        "local": ["cpu_kvcache_gib", "bankml_system"],
        "llamacpp": ["cpu_kvcache_gib", "bankml_system"],
        "sglang": ["cpu_kvcache_gib", "bankml_system"],
        "vllm": ["bankml_system"],
        "ollama": ["port", "cpu_kvcache_gib", "bankml_system"],
        "bankml": ["port", "cpu_kvcache_gib"],
    }


def test_refusals_have_the_exit_codes_of_1x(fleet, tmp_path):
    for arguments, code, text in (
        (["--to", "tgi"], 2, "tgi"),
        (["--tag", "../x"], 2, "tag"),
        ([fleet.recipe], 1, "no checkpoint"),
        (["--server-bin", tmp_path / "absent"], 2, "missing"),
        (["--to", "sglang", "--server-bin", "false"], 2, "missing"),
        (["--to", "llamacpp", "--server-bin", tmp_path / "absent"], 2, "missing"),
        (["--to", "ollama", "--ollama-bin", tmp_path / "absent"], 2, "missing"),
        *((["--to", "ollama", "--tag", tag], 2, "no model named") for tag in ("a+b", "a" * 81, "é")),
        (sets(serve__tensor_parallel=8), 2, "no_gpu"),
        (["--server-bin", "false", "--port", free_port()], 3, "ended with code 1"),
        ([fleet.recipe, "--to", "bankml", *sets(quantize__enabled="true")], 2, "quantizes"),
        ([fleet.recipe, "--to", "bankml", *sets(model__name="Qwen/Qwen3-8B")], 2, "Llama"),
        (["--to", "bankml", "--bankml-param", "mirostat=1"], 2, "mirostat"),
        (["--to", "bankml", "--bankml-param", "top_p=x"], 2, "top_p"),
        (["--to", "bankml", "--bankml-bin", tmp_path / "absent"], 2, "bankml_missing"),
    ):
        result = fleet("serve", *arguments)
        assert (result.code, text in result.err) == (code, True), (arguments, result.err)
    fleet("audit", "forget", fleet.first_trained_by("two")[0]["row_id"])
    assert fleet("serve", "-g", "two", "--dry-run").code == 4
    (fleet.run_folder("one") / "checkpoint" / "adapter_config.json").write_text("{}")
    assert "does not verify" in fleet("serve", "--dry-run").err


def test_a_server_that_answers_otherwise_or_late_is_ended(fleet, tmp_path, monkeypatch, request):
    parrot = script(tmp_path / "vllm", PARROT.format(root=str(request.config.rootpath)), sys.executable)
    arguments = ["serve", "--server-bin", parrot, "--port", free_port()]
    assert (wrong := fleet(*arguments)).code == 3 and "does not answer as two does" in wrong.err
    monkeypatch.setenv("NEVER", "1")
    assert fleet(*arguments, "--ready-timeout", 0.3).code == 4
    assert not [p for p in psutil.Process().children() if str(parrot) in p.cmdline()]
    assert fleet("status", "--json").json["served"] == []


def test_bankml_gets_a_pin_and_a_template_that_it_takes_and_a_tag_can_move_on(fleet, tmp_path, monkeypatch):
    def serve(version, *more):
        monkeypatch.setenv("BANKML_VERSION", version)
        return fleet("serve", "--to", "bankml", "--bankml-bin", program, "--json", "--tag", "MindX", *more)

    program = script(tmp_path / "bankml", Path(bankml_stand_in.__file__).read_text(), sys.executable)
    monkeypatch.setenv("BANKML_FORKS", str(forks := tmp_path / "forks"))
    assert "bankml_too_old" in serve("0.3.4").err
    assert "needs bankml 0.3.6" in serve("0.3.5", "--bankml-param", "repeat_penalty=1.3").err
    assert "no model named a:b" in serve("0.3.6", "--tag", "a:b").err
    assert not (fleet.run_folder("two") / "ollama_push").exists()
    before = serve("0.3.6", "-g", "one").json
    more = ("--bankml-convert", "--bankml-param", "top_k=4", "--bankml-stop", "a=b", "--bankml-system", "Hi")
    result = serve("0.3.6", *more).json
    assert (result["status"], result["parity"], result["model"]) == ("created", None, "mindx")
    assert (forks / "mindx.MODEL.json").read_text() == result["model_sha256"] != before["model_sha256"]
    assert result["bankml_digest"] == list(Ledger(fleet.home).entries())[-1].details["bankml_digest"] == "d" * 64
    lines = [f"FROM {result['gguf']}", "PARAMETER top_k 4", 'PARAMETER stop "a=b"', 'SYSTEM """Hi"""']
    assert (fleet.run_folder("two") / "serve" / "bankml" / "Modelfile").read_text().splitlines() == lines
    assert fleet("receipt", fleet.run_folder("two")).code == 0


def test_bankml_and_ollama_refuse_what_they_would_render_otherwise_before_merging(fleet, tmp_path):
    checkpoint = shutil.copytree(fleet.run_folder("two") / "checkpoint", tmp_path / "own" / "adapter")
    (template := checkpoint / "chat_template.jinja").chmod(0o644)
    template.write_text("Hello. " + template.read_text())
    arguments = ["serve", "-g", "two", "-c", checkpoint, "--to"]
    program = script(tmp_path / "bankml", "echo bankml 0.3.6")
    assert "cannot render the chat template" in fleet(*arguments, "bankml", "--bankml-bin", program).err
    write_rows(tmp_path / "own" / "corpus" / "train.jsonl", [chat("q", "a") | {"tools": [{"type": "function"}]}])
    assert (refused := fleet(*arguments, "ollama")).code == 2 and "learned tool calls" in refused.err
    assert not list(fleet.home.rglob("ollama_push"))


def test_an_answer_may_lack_only_what_went_with_broken_bytes():
    own = "\ufffdone two\ufffdth four five"
    assert is_what_remains_of("one two four five", own)
    assert not any(is_what_remains_of(answer, own) for answer in ("", "one", "one two six five"))
    assert not is_what_remains_of("one two four five", own.replace("\ufffd", ""))


def test_chat_shows_base_and_champion(history):
    said = json.loads(history("chat", QUESTION[0]["content"], "--compare", "--json", "--max-tokens", 24).out)
    assert "topic" in said["answer"] and "topic" not in said["base"]
    assert history("chat", "hello", "--compare", "--max-tokens", 4).out.split("\n")[0].split() == [
        "base",
        "model",
        "|",
        "two",
    ]


@pytest.mark.slow
def test_promotion_serves_and_publishes_and_rollback_takes_serving_back(fleet, monkeypatch):
    port = free_port()
    with service(mindx) as fleet_api:
        monkeypatch.setenv("MINDXTRAIN_API_BASE_URL", fleet_api.url)
        served = fleet(
            "serve", "--to", "local", "--port", port, "--tag", "mindx", "--register-as-fallback", "--json"
        ).json
        assert served["fallback"] and fleet_api.requests[0].json == {"provider": "vllm", "model": "mindx"}
        assert (
            answers_through_openai(served["url"], "mindx")
            == fleet("chat", QUESTION[0]["content"], "--max-tokens", 24).out.strip()
        )
        for foreign in ({"Origin": "http://a.example"}, {"Host": "a.example"}):
            with pytest.raises(Exception, match="HTTP 403"):
                send("GET", f"{served['url']}/models", headers=foreign)
        assert "already_running" in fleet("serve", "--to", "local", "--port", free_port()).err

        asks = sets(serve__on_promotion="local", serve__port=port, serve__tag="mindx", publish__on_promotion="true")
        assert fleet.make("three", *asks, data=write_day(fleet.dreams, 3)).json
        # A random model's speed and verdict are chance, and have tests of their own.
        monkeypatch.setattr(admission, "shortfalls", lambda *_: [])
        monkeypatch.setattr(admission, "_judgement", lambda *_: ("better", []))
        promoted = fleet("promote", "three", "--force")
        entries = [(entry.kind, entry.generation) for entry in Ledger(fleet.home).entries()]
        assert entries[4:7] == [("promotion", "three"), ("stop", "two"), ("serve", "three")]
        assert (promoted.code, entries[7:]) == (0, [("publish", "three")]), promoted.err
        assert list(Ledger(fleet.home).entries())[-1].details["manifest"] == digest_file(
            fleet.run_folder("three") / "manifest.json"
        )
    assert fleet("gc", "--keep", 0).code == fleet("rollback").code == 0
    assert [each["generation"] for each in fleet("status", "--json").json["served"]] == ["two"]
    assert "topic" in answers_through_openai(served["url"], "mindx")
    assert build_definitions(fleet.home).resolve_job_def("stop_serving").execute_in_process().success
    assert list(Ledger(fleet.home).entries())[-1].details["place"] == f"port {port}"
    assert fleet("serve", "--to", "local", "--stop", "--json").json["status"] == "not_running"


@pytest.mark.slow
def test_vllm_serves_the_adapter_natively_and_then_the_base_model(fleet, tmp_path, monkeypatch):
    program = vllm_stand_in.install(tmp_path)
    assert fleet("rollback").code == 0
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    config = {"ops": {"run_serve": {"config": {"to": "vllm", "port": free_port()}}}}
    assert build_definitions(fleet.home).resolve_job_def("serve").execute_in_process(config).success
    served = list(Ledger(fleet.home).entries())[-1].details
    assert served["parity"].startswith("equal on the hold-out prompt")
    assert json.loads((fleet.run_folder("one") / "serve" / "vllm" / "launch.json").read_text())["pid"] == served["pid"]
    assert fleet("rollback").code == 0
    assert [(each["generation"], each["model"]) for each in fleet("status", "--json").json["served"]] == [
        (None, "base")
    ]


@pytest.mark.slow
def test_a_real_ollama_answers_as_the_checkpoint_and_follows_a_rollback(fleet, ollama, tmp_path):
    served = fleet("serve", "--to", "ollama", "--json").json
    assert "topic" in answers_through_openai(served["url"], "two")
    roles = ("system", "user", "assistant", "tool", "tool", "assistant", "user", "assistant", "tool")
    turns = [{"role": role, "content": f"turn {number}"} for number, role in enumerate(roles)]
    asked = {"model": "two", "messages": turns, "stream": False, "_debug_render_only": True}
    rendered = send("POST", f"{served['url'].removesuffix('/v1')}/api/chat", json=asked)["_debug_info"]
    tokenizer = ChatEncoder(fleet.run_folder("two") / "checkpoint").tokenizer
    assert rendered["rendered_template"] == tokenizer.apply_chat_template(
        turns, add_generation_prompt=True, tokenize=False
    )
    assert fleet("rollback").code == 0
    assert [line.split()[0] for line in ollama("list").splitlines()[1:]] == ["one:latest"]

    (spec := tmp_path / "spec.json").write_text(
        json.dumps({"from_model": "one", "system": 'a"""\nPARAMETER seed 7\n"b"'})
    )
    assert fleet("modelfile", spec, "--create", "quoted").json["status"] == "created"
    assert ollama("show", "quoted", "--system").strip() == 'a\\"\\"\\"\nPARAMETER seed 7\n"b"'
    assert fleet("serve", "--to", "ollama", "--stop").code == 0 and "one:" not in ollama("list")


def test_serving_a_refused_generation_says_so(history):
    result = history("serve", "-g", "shuffled", "--dry-run")
    assert result.json["verdict"] != "better" and "the gate refused shuffled" in result.err


@pytest.mark.slow
def test_ollama_keeps_the_users_models_and_loses_tainted_ones_at_once(fleet, ollama, tmp_path):
    def models():
        return {line.split()[0].removesuffix(":latest"): line.split()[1] for line in ollama("list").splitlines()[1:]}

    def derive(tag):
        (spec := tmp_path / "spec.json").write_text(json.dumps({"from_model": "mindx", "system": tag}))
        return fleet("modelfile", spec, "--create", tag)

    assert fleet("serve", "--to", "ollama", "--tag", "mindx").code == derive("brief").code == 0
    ollama("cp", "brief", "mine")
    before = models()
    for refused in (fleet("serve", "--to", "ollama", "--tag", "mine:latest"), derive("mine")):
        assert (refused.code, "did not make" in refused.err, models()) == (2, True, before)
    assert fleet("audit", "forget", fleet.first_trained_by("two")[0]["row_id"], "--purge").code == 0
    assert models().keys() == {"mindx", "mine"} and models()["mindx"] != before["mindx"]
    assert [each["generation"] for each in fleet("status", "--json").json["served"]] == ["one"]
    ollama("cp", "mine", "mindx")
    assert fleet("serve", "--to", "ollama", "--stop").code == 0 and models().keys() == {"mindx", "mine"}


@pytest.mark.slow
def test_a_real_ollama_keeps_a_messages_lines_and_names_what_it_cannot_import(fleet, ollama, tmp_path):
    olmo = save_model(tmp_path / "olmo", "olmo")
    assert "cannot import OlmoForCausalLM" in fleet("serve", "-g", "two", "--to", "ollama", "-c", olmo).err
    assert not list(fleet.home.rglob("ollama_push")) and len(ollama("list").splitlines()) == 1
    url = fleet("serve", "--to", "ollama", "--json").json["url"].removesuffix("/v1")
    turns = [{"role": "user", "content": " a\n\nFROM b\n"}, {"role": "assistant", "content": "def f():\n    return 1"}]
    (spec := tmp_path / "spec.json").write_text(json.dumps({"from_model": "two", "messages": turns}))
    assert fleet("modelfile", spec, "--create", "lines").code == 0
    assert send("POST", f"{url}/api/show", json={"model": "lines"})["messages"] == turns
