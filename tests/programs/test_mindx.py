"""mindX's loop, call for call and parsed as its bridge parses, against a real ollama.

By default a tiny model stands in for the recipes' base, and the dreams are synthetic. For the real thing:

    MINDX_LOOP_MODEL=HuggingFaceTB/SmolLM2-135M MINDX_LOOP_DREAMS=~/mindX/data/memory \\
        pytest -s tests/programs/test_mindx.py

MINDX_LOOP_CHECKOUT names a checkout to start with `uv run --project`, which syncs its environment.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from mindxtrain_assets import __version__
from mindxtrain_assets.clients.http import send
from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.core.hashing import digest_file
from tests.services import mindx, service
from tests.support import PROGRAM, REPOSITORY, save_tokenizer, tiny_model

BASE = "HuggingFaceTB/SmolLM2-135M"
RECIPES = [f"mindx_fallback_qwen3_1_5b_cpu_{kind}" for kind in ("smoke", "real")]
MODEL, DREAMS, CHECKOUT = (os.environ.get(f"MINDX_LOOP_{name}") for name in ("MODEL", "DREAMS", "CHECKOUT"))
pytestmark = pytest.mark.slow


class Bridge:
    def __init__(self, checkout):
        self.checkout = checkout
        self.program = ["uv", "run", "--project", CHECKOUT, "mindxtrain"] if CHECKOUT else PROGRAM

    def __call__(self, folder, *arguments, codes=(0,)):
        environment = os.environ | {"MINDXTRAIN_HOME": str(self.checkout), "PYTHONPATH": CHECKOUT or str(REPOSITORY)}
        command = [*self.program, *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode in codes and "Traceback" not in done.stderr, done.stderr[-4000:]
        return done

    def ascend(self, work, recipe, model, dreams, tag):
        work.mkdir()
        self(work, "init", "-t", recipe, "-o", "run.yaml")
        text, count = re.subn(r"(?m)^( *path: *).*/data/memory$", rf"\g<1>{dreams}", (work / "run.yaml").read_text())
        assert count == 1 and BASE in text
        (work / "run.yaml").write_text(text.replace(BASE, str(model)))
        self(work, "train", "run.yaml", "--out", "out/runs", "--cpu-percent", 20, "--cpu-nice", 19)
        (config,) = (work / "out" / "runs").rglob("adapter_config.json")

        asked = self(work, "imprint", "run.yaml", "--out", "out/runs", "--n", 5, codes=(0, 4))
        flat = re.findall(r"\{[^{}]*\}", asked.stdout[-8000:] + asked.stderr[-4000:])
        verdict = json.loads([text for text in flat if '"imprinted"' in text][-1])
        assert verdict.keys() >= {"imprint_delta", "before_voice", "after_voice", "method"}
        assert verdict.items() <= json.loads(asked.stdout).items() and verdict["imprinted"] == (not asked.returncode)
        print(tag, recipe, verdict)

        self(work, "serve", "run.yaml", "--to", "ollama", "-c", config.parent, "--tag", tag, "--register-as-fallback")
        assert list((work / "out" / "runs").rglob("adapter_config.json")) == [config]
        return config.parent


@pytest.fixture
def bridge(tmp_path):
    (checkout := tmp_path / "checkout").mkdir()
    shutil.copy(REPOSITORY / "pyproject.toml", checkout)
    yield Bridge(checkout)
    assert [path.name for path in checkout.iterdir()] == ["pyproject.toml"]


def test_mindx_finds_the_version_and_the_verbs(bridge):
    told = bridge(bridge.checkout, "--version")
    assert re.search(r"\d+\.\d+\.\d+", told.stdout + told.stderr)[0] == __version__
    verbs = set(re.findall(r"(?m)^\s+(\w+)", bridge(bridge.checkout, "--help").stdout))
    assert verbs >= {"init", "bench", "train", "eval", "quantize", "serve", "imprint"}
    flags = set(re.findall(r"--[\w-]+", bridge(bridge.checkout, "serve", "--help").stdout))
    assert flags >= {"--to", "--tag", "--checkpoint", "--register-as-fallback"}


def ended_answers(tag, run):
    """How many of 8 prompts get an answer that ends by itself."""
    rows = list(read_jsonl(run / "corpus" / "train.jsonl"))[:8]
    ends = []
    for seed, row in enumerate(rows):
        body = {"model": tag, "messages": row["messages"][:-1], "temperature": 0.7, "seed": seed, "max_tokens": 512}
        reply = send("POST", f"http://{os.environ['OLLAMA_HOST']}/v1/chat/completions", timeout=600, json=body)
        ends.append(reply["choices"][0]["finish_reason"])
    return ends.count("stop")


@pytest.mark.parametrize("recipe", RECIPES if MODEL else RECIPES[:1])
def test_two_generations_in_a_row_reach_ollama(recipe, bridge, ollama, dreams, tmp_path, monkeypatch):
    if not (model := MODEL):
        tiny_model().save_pretrained(model := tmp_path / "base")
        save_tokenizer(model, template=None)
    source, memory = Path(DREAMS).expanduser() if DREAMS else dreams, tmp_path / "mindX" / "data" / "memory"
    files = sorted(source.rglob("*.jsonl"), key=lambda path: path.name)
    half, adapters = len(files) // 2, []
    with service(mindx) as server:
        monkeypatch.setenv("MINDXTRAIN_API_BASE_URL", server.url)
        for number, some in enumerate((files[:half], files), 1):
            shutil.rmtree(memory, ignore_errors=True)
            for path in some:
                (copy := memory / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
            adapters.append(
                bridge.ascend(tmp_path / f"gen{number}", recipe, model, memory, tag := f"mindx-gen{number}")
            )
            assert server.requests[-1].json == {"provider": "ollama", "model": tag} and f"{tag}:latest" in ollama(
                "list"
            )
            if MODEL:
                print(tag, "ends", ended := ended_answers(tag, adapters[-1].parent), "of 8 answers")
                assert ended >= 7
    assert len({digest_file(folder / "adapter_model.safetensors") for folder in adapters}) == len(adapters)
