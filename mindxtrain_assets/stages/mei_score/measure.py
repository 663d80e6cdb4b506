"""Times a model in our decoder or under Transformers, in a process of its own, so that peak memory is the model's."""

import sys
import time
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig, StoppingCriteria

from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.machine import peak_memory_bytes
from mindxtrain_assets.metrics.mei.record import OUR_DECODER
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.engine.decoding.decoder import Decoder, Request
from mindxtrain_assets.model.engine.loading import load_trained
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import make_runner
from mindxtrain_assets.model.engine.trees import TreeRunner
from mindxtrain_assets.stages.mei_score.timing import Benchmark, TimedAnswer


class _Stopwatch(StoppingCriteria):
    def __init__(self) -> None:
        self.start = time.perf_counter()
        self.times: list[float] = []

    def __call__(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        input_ids[0, -1].item()  # Waits for a GPU.
        self.times.append(time.perf_counter() - self.start)
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)


class InProcess(Benchmark):
    def __init__(self, task: dict[str, Any]) -> None:
        super().__init__(task)
        execution, base = Execution(**task["execution"]), Path(task["base"])
        self.encoder = ChatEncoder(base, task["trust_remote_code"], Path(task["checkpoint"]))
        self.model = load_trained(base, Path(task["checkpoint"]), execution, task["trust_remote_code"])
        self.runner = make_runner(self.model, execution) if task["engine"] == OUR_DECODER else None
        if self.runner:
            self.runner.freeze(releases_weights=True)
        # No stop token, so every request writes the same number of tokens.
        self.model.generation_config = GenerationConfig(max_new_tokens=task["new_tokens"], do_sample=False)
        self.cache_bytes = 0

    def _in_the_decoder(self, runner: TreeRunner, prompts: list[list[int]]) -> list[TimedAnswer]:
        """With an empty cache and no drafts, so that the rates do not depend on the text."""
        most, start = self.task["new_tokens"], time.perf_counter()
        decoder = Decoder(runner, sum(len(each) + most for each in prompts), runner.execution.pack_tokens, False)
        times: dict[Request, list[float]] = {decoder.add(Request(prompt, most)): [] for prompt in prompts}
        while decoder.requests:
            for request in decoder.step():
                times[request].append(time.perf_counter() - start)
        self.cache_bytes = decoder.cache.capacity * runner.cache_bytes_per_token()
        return [TimedAnswer(own, self.encoder.decode(request.answer[1:])) for request, own in times.items()]

    def answer(self, prompts: list[list[int]]) -> list[TimedAnswer]:
        if isinstance(self.runner, TreeRunner):
            return self._in_the_decoder(self.runner, prompts)
        prompt, watch = torch.tensor(prompts, device=self.model.device), _Stopwatch()
        output = self.model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            stopping_criteria=[watch],
            use_cache=True,
            return_dict_in_generate=True,
        )
        held = [value for layer in output.past_key_values.layers for value in vars(layer).values()]
        self.cache_bytes = sum(value.nbytes for value in held if isinstance(value, torch.Tensor))
        return [
            TimedAnswer(watch.times, self.encoder.decode(row))
            for row in output.sequences[:, len(prompts[0]) + 1 :].tolist()
        ]

    def memory(self) -> dict[str, float]:
        device = self.model.device
        peak = peak_memory_bytes() if device.type == "cpu" else torch.cuda.max_memory_allocated(device)
        return {"peak_memory_gb": peak / 1e9, "kv_cache_gb": self.cache_bytes / 1e9}


if __name__ == "__main__":
    write_json(Path(sys.argv[2]), InProcess(read_json(Path(sys.argv[1]))).measure())
