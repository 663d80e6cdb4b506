"""`vllm serve`, with the adapter as native LoRA. Flags follow vLLM 0.35."""

import os

from mindxtrain_assets.clients.guard import VLLM_FLAGS
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.pipeline import vllm
from mindxtrain_assets.release.serving.launched import Command, LaunchedTarget, has_gpu

_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


class Vllm(LaunchedTarget):
    own_options = (*LaunchedTarget.own_options, "cpu_kvcache_gib")

    def own_command(self) -> Command:
        options, adapter, tag = self.options, self.weights.adapter, self.tag
        argv = [options.program or vllm.program() or "vllm", "serve", str(self.weights.model)]
        argv += ["--tensor-parallel-size", str(self.candidate.recipe.serve.tensor_parallel)]
        argv += ["--max-model-len", self.length, "--port", str(options.port)]
        argv += ["--served-model-name", f"{tag}-base" if adapter else tag]
        argv += self.engine_flags(with_tools=("--enable-auto-tool-choice",))
        if adapter:
            rank = read_json(adapter / "adapter_config.json").get("r", 16)
            argv += ["--enable-lora", "--lora-modules", f"{tag}={adapter}"]
            argv += ["--max-lora-rank", str(next((each for each in _RANKS if each >= rank), rank))]
        cache = {"VLLM_CPU_KVCACHE_SPACE": os.environ.get("VLLM_CPU_KVCACHE_SPACE") or str(options.cpu_kvcache_gib)}
        return Command([*argv, *VLLM_FLAGS], tag, vllm.QUIET | ({} if has_gpu() else cache))

    def secret_environment(self, key: str) -> dict[str, str]:
        return super().secret_environment(key) | ({"VLLM_API_KEY": key} if key else {})


TARGET = Vllm
