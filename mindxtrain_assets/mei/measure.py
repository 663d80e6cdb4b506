"""Times a model under stock Transformers. Runs in a process of its own, so that peak memory is the model's."""

import sys
import time
from itertools import cycle, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, StoppingCriteria

from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.machine import peak_memory_bytes
from mindxtrain_assets.engine.loading import load_trained
from mindxtrain_assets.engine.plan import Execution
from mindxtrain_assets.mei.energy import EnergyMeter
from mindxtrain_assets.mei.record import Latency, Point, Tier
from mindxtrain_assets.packing.chat import ChatEncoder

GOOD_TTFT_SECONDS, GOOD_TPOT_SECONDS = 0.5, 0.05
CONCURRENCY_PROMPT = 512


def latency(seconds: list[float]) -> Latency:
    """Percentiles, with a 95% bootstrap interval around the 95th."""
    ms = 1000 * np.array(seconds)
    p50, p95, p99 = np.percentile(ms, [50, 95, 99])
    resampled = np.percentile(np.random.default_rng(0).choice(ms, (200, len(ms))), 95, axis=1)
    low, high = np.percentile(resampled, [2.5, 97.5])
    return Latency(
        p50_ms=p50,
        p95_ms=p95,
        p99_ms=p99,
        ci_low_p95=min(low, p95),
        ci_high_p95=max(high, p95),
        sample_n=len(ms),
    )


class _Stopwatch(StoppingCriteria):
    def __init__(self) -> None:
        self.start = time.perf_counter()
        self.times: list[float] = []

    def __call__(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        input_ids[0, -1].item()  # Waits for a GPU.
        self.times.append(time.perf_counter() - self.start)
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)


class Bench:
    def __init__(self, task: dict[str, Any]) -> None:
        self.task = task
        execution, base = Execution(**task["execution"]), Path(task["base"])
        self.encoder = ChatEncoder(base, task["trust_remote_code"])
        self.model = load_trained(base, Path(task["checkpoint"]), execution, task["trust_remote_code"])
        # No stop token, so every request writes the same number of tokens.
        self.model.generation_config = GenerationConfig(max_new_tokens=task["new_tokens"], do_sample=False)
        self.text = cycle(task["tokens"])
        self.meter = EnergyMeter()
        self.metered_tokens = self.cache_bytes = 0

    def request(self, context: int, rows: int = 1) -> tuple[list[float], list[int]]:
        """When each token came, and the first row's tokens."""
        length = min(context, (self.task["context"] or sys.maxsize) - self.task["new_tokens"])
        prompt = torch.tensor([list(islice(self.text, length)) for _ in range(rows)], device=self.model.device)
        watch = _Stopwatch()
        output = self.model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            stopping_criteria=[watch],
            use_cache=True,
            return_dict_in_generate=True,
        )
        self.prompt_length = length
        held = [value for layer in output.past_key_values.layers for value in vars(layer).values()]
        self.cache_bytes = sum(value.nbytes for value in held if isinstance(value, torch.Tensor))
        return watch.times, output.sequences[0, length:].tolist()

    def tier(self, context: int) -> Tier:
        for _ in range(self.task["warmup"]):
            self.request(context)
        self.meter.lap(count=False)
        runs = []
        for _ in range(self.task["requests"]):
            runs.append(self.request(context))
            self.meter.lap()
            self.metered_tokens += len(runs[-1][0])
        first = [times[0] for times, _ in runs]
        each = [(times[-1] - times[0]) / (len(times) - 1) for times, _ in runs]
        written = sum(len(self.encoder.decode(tokens[1:]).encode()) for _, tokens in runs)
        return Tier(
            context_tokens=context,
            tpp_tok_s=self.prompt_length / float(np.median(first)),
            ttg_tok_s=1 / float(np.median(each)),
            bytes_per_sec=written / sum(times[-1] - times[0] for times, _ in runs),
            ttft=latency(first),
            tpot=latency(each),
            itl=latency([after - before for times, _ in runs for before, after in pairwise(times)]),
        )

    def point(self, rows: int) -> Point:
        runs = [self.request(CONCURRENCY_PROMPT, rows)[0] for _ in range(self.task["requests"])]
        good = [t[0] <= GOOD_TTFT_SECONDS and (t[-1] - t[0]) / (len(t) - 1) <= GOOD_TPOT_SECONDS for t in runs]
        return Point(
            concurrency=rows,
            aggregate_throughput_tok_s=rows * sum(map(len, runs)) / sum(times[-1] for times in runs),
            p99_ttft_ms=latency([times[0] for times in runs]).p99_ms,
            goodput_fraction=sum(good) / len(good),
        )


def measure(task: dict[str, Any]) -> dict[str, Any]:
    bench = Bench(task)
    tiers = [bench.tier(context).model_dump() for context in sorted(task["tiers"])]
    on_cpu = bench.model.device.type == "cpu"
    joules = bench.meter.joules if on_cpu else None
    return {
        "tier_measurements": tiers,
        "peak_memory_gb": (peak_memory_bytes() if on_cpu else torch.cuda.max_memory_allocated(bench.model.device))
        / 1e9,
        "kv_cache_gb": bench.cache_bytes / 1e9,
        "energy_j_per_useful_token": joules and joules / bench.metered_tokens,
        "concurrency": [bench.point(rows).model_dump() for rows in task["concurrency"]],
    }


if __name__ == "__main__":
    write_json(Path(sys.argv[2]), measure(read_json(Path(sys.argv[1]))))
