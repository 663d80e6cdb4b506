"""The command line of each server that mindxtrain launches. Flags follow vLLM 0.35 and SGLang 1.0."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from mindxtrain_assets.clients.guard import IN_UVICORN, VLLM_FLAGS
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.pipeline import vllm
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.release.serving.options import Options

_VLLM_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


@dataclass(frozen=True)
class Load:
    """What a server loads."""

    model: Path
    adapter: Path | None
    described_by: Path
    """Has the config.json of `model`, which may be yet to be merged."""
    tokenizer: Path


@dataclass(frozen=True)
class Command:
    argv: list[str]
    model: str
    """The name to ask for."""
    env: dict[str, str] = field(default_factory=dict)


def _mentions(folder: Path, word: str, *names: str) -> bool:
    return any((folder / name).is_file() and word.encode() in (folder / name).read_bytes() for name in names)


def quantization_of(folder: Path) -> str | None:
    """vLLM refuses any name but this one, which is `quark` for both FP8 and MXFP4."""
    path = folder / "config.json"
    return (read_json(path).get("quantization_config") or {}).get("quant_method") if path.is_file() else None


def request_limit(folder: Path, recipe: Recipe) -> int:
    config = read_json(folder / "config.json")
    context = (config.get("text_config") or config).get("max_position_embeddings")
    return int(min(recipe.serve.max_model_len, context or recipe.serve.max_model_len))


def _shared(load: Load, recipe: Recipe, options: Options, has_gpu: bool) -> list[str]:
    """vLLM does not start with a parser whose tokens the model lacks."""
    serve, dtype = recipe.serve, "bfloat16" if options.dtype == "auto" and not has_gpu else options.dtype
    argv = ["--host", options.host, "--dtype", dtype, *["--trust-remote-code"] * recipe.model.trust_remote_code]
    if method := quantization_of(load.described_by):
        argv += ["--quantization", method]
    if load.adapter and (template := load.adapter / "chat_template.jinja").is_file():
        argv += ["--chat-template", str(template)]
    if serve.reasoning_parser != "none" and _mentions(load.tokenizer, '"<think>"', "tokenizer.json"):
        argv += ["--reasoning-parser", serve.reasoning_parser.replace("_", "-" if options.to == "sglang" else "_")]
    templates = ("chat_template.jinja", "tokenizer_config.json")
    if serve.tool_call_parser != "none" and _mentions(load.tokenizer, "tool_call", *templates):
        argv += [*["--enable-auto-tool-choice"] * (options.to == "vllm"), "--tool-call-parser", serve.tool_call_parser]
    return argv


def _vllm(load: Load, recipe: Recipe, options: Options, tag: str, has_gpu: bool) -> Command:
    argv = [options.program or vllm.program() or "vllm", "serve", str(load.model)]
    argv += ["--tensor-parallel-size", str(recipe.serve.tensor_parallel)]
    argv += ["--max-model-len", str(request_limit(load.described_by, recipe)), "--port", str(options.port)]
    argv += ["--served-model-name", f"{tag}-base" if load.adapter else tag, *_shared(load, recipe, options, has_gpu)]
    if load.adapter:
        rank = read_json(load.adapter / "adapter_config.json").get("r", 16)
        argv += ["--enable-lora", "--lora-modules", f"{tag}={load.adapter}"]
        argv += ["--max-lora-rank", str(next((each for each in _VLLM_RANKS if each >= rank), rank))]
    cache = {"VLLM_CPU_KVCACHE_SPACE": os.environ.get("VLLM_CPU_KVCACHE_SPACE") or str(options.cpu_kvcache_gib)}
    return Command([*argv, *VLLM_FLAGS], tag, vllm.QUIET | ({} if has_gpu else cache))


def _sglang(load: Load, recipe: Recipe, options: Options, tag: str, has_gpu: bool) -> Command:
    """Asked for an adapter by its name alone, SGLang answers with the base model."""
    argv = [options.program or sys.executable, "-m", "sglang.launch_server", "--model-path", str(load.model)]
    argv += ["--port", str(options.port), "--tp-size", str(recipe.serve.tensor_parallel)]
    argv += ["--mem-fraction-static", "0.85", "--context-length", str(request_limit(load.described_by, recipe))]
    argv += ["--served-model-name", "base" if load.adapter else tag, *_shared(load, recipe, options, has_gpu)]
    argv += ["--enable-lora", "--lora-paths", f"{tag}={load.adapter}"] * bool(load.adapter)
    # SGLang would print a key that it is given, so only the guard has it; and the warm-up could then not get in.
    argv += ["--skip-server-warmup"] if options.key else []
    return Command(argv + ["--device", "cpu"] * (not has_gpu), f"base:{tag}" if load.adapter else tag, IN_UVICORN)


def _local(load: Load, recipe: Recipe, options: Options, tag: str, has_gpu: bool) -> Command:
    """It names a model by its path, so it starts in a folder where the tag is a link to the model."""
    dtype = {"auto": "auto" if has_gpu else "float32", "half": "float16", "float": "float32"}
    argv = [sys.executable, "-P", "-m", "mindxtrain_assets.release.serving.local", tag]
    argv += ["--host", options.host, "--port", str(options.port), "--dtype", dtype.get(options.dtype, options.dtype)]
    argv += ["--device", "auto" if has_gpu else "cpu", "--max-model-len", str(request_limit(load.described_by, recipe))]
    return Command(argv + ["--trust-remote-code"] * recipe.model.trust_remote_code, tag, {"HF_HUB_OFFLINE": "1"})


def command_for(load: Load, recipe: Recipe, options: Options, tag: str, has_gpu: bool) -> Command:
    command = {"vllm": _vllm, "sglang": _sglang, "local": _local}[options.to](load, recipe, options, tag, has_gpu)
    return Command([*command.argv, *options.passed_on], command.model, command.env)
