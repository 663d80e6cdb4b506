"""Times a model behind vLLM's completions route."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx2

from mindxtrain_assets.clients import process
from mindxtrain_assets.clients.http import client_for
from mindxtrain_assets.core.errors import StageError, first_line
from mindxtrain_assets.model.engine.allocator import free_gpu_memory
from mindxtrain_assets.model.engine.architectures import head_size
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.pipeline import vllm
from mindxtrain_assets.pipeline.job import Job
from mindxtrain_assets.stages.mei_score.timing import CONCURRENCY_PROMPT, Benchmark, TimedAnswer

# vLLM would take all the memory that there is, so it is given the cache that the requests need, and this much more.
CACHE_ROOM = 1.25


def _cache_bytes_a_token(job: Job, execution: Execution) -> int:
    from mindxtrain_assets.model.engine.loading import load_config

    config = load_config(job.model_dir, job.recipe.model.trust_remote_code).get_text_config()
    kinds = getattr(config, "layer_types", None) or ["full_attention"] * config.num_hidden_layers
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    layers = sum(kind in ("full_attention", "sliding_attention") for kind in kinds)
    return int(2 * layers * heads * head_size(config) * (4 if execution.dtype == "float32" else 2))


def _in_use_on(device: str) -> int:
    if device == "cpu":
        return 0
    import torch

    free, total = torch.cuda.mem_get_info(device)
    return total - free


class OnVllm(Benchmark):
    def __init__(self, task: dict[str, Any], served: vllm.Running, in_use_before: int, cache_bytes: int) -> None:
        super().__init__(task)
        self.served, self.in_use_before, self.cache_bytes = served, in_use_before, cache_bytes

    def _stream(self, prompt: list[int]) -> TimedAnswer:
        body = {"model": vllm.NAME, "prompt": prompt, "max_tokens": self.task["new_tokens"], "temperature": 0}
        body |= {"stream": True, "ignore_eos": True, "return_token_ids": True}
        times, texts, start = [], [], time.perf_counter()
        url = f"{self.served.url}/v1/completions"
        with client_for(url, 3600) as client, client.stream("POST", url, json=body) as reply:
            reply.raise_for_status()
            for line in reply.iter_lines():
                for choice in json.loads(line[5:]).get("choices", ()) if line.startswith("data: {") else ():
                    times += [time.perf_counter() - start] * len(choice.get("token_ids") or ())
                    texts.append(choice["text"])
        if len(times) != self.task["new_tokens"] or times[0] == times[-1]:
            raise StageError(f"vLLM did not stream {self.task['new_tokens']} tokens one by one. Raise mei.new_tokens.")
        return TimedAnswer(times, "".join(texts[1:]))

    def answer(self, prompts: list[list[int]]) -> list[TimedAnswer]:
        with ThreadPoolExecutor(len(prompts)) as clients:
            return list(clients.map(self._stream, prompts))

    def memory(self) -> dict[str, float]:
        """vLLM gives nothing back, so what it holds now is its peak."""
        device = self.task["execution"]["device"]
        held = _in_use_on(device) - self.in_use_before
        if device == "cpu":
            held = sum(member.memory_info().rss for member in process.members(self.served.server.pid))
        return {"peak_memory_gb": held / 1e9, "kv_cache_gb": self.cache_bytes / 1e9}


def measure(job: Job, execution: Execution, task: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Measures the model on a vLLM server. Also gives vLLM's version."""
    each, longest = _cache_bytes_a_token(job, execution), max(task["tiers"]) + task["new_tokens"]
    longest = min(longest, task["context"] or longest)
    tokens = max(longest, max(task["concurrency"]) * (CONCURRENCY_PROMPT + task["new_tokens"]))
    options = ["--no-enable-prefix-caching", "--max-num-seqs", str(max(task["concurrency"]))]
    options += ["--kv-cache-memory-bytes", str(int(CACHE_ROOM * each * tokens))]
    folder = vllm.whole_model(job, execution)
    free_gpu_memory()
    before = _in_use_on(execution.device)
    with vllm.running(job, folder, execution, longest, options) as served, client_for(served.url, 60) as client:
        try:
            version = str(client.get(f"{served.url}/version").json()["version"])
            return OnVllm(task, served, before, each * longest).measure(), version
        except (httpx2.HTTPError, json.JSONDecodeError) as error:
            raise StageError(
                f"vLLM failed: {first_line(error)}{process.last_lines(job.scratch / 'vllm.log')}"
            ) from None
