"""SGLang's server, with the adapter as native LoRA. Flags follow SGLang 1.0."""

import subprocess
import sys

from mindxtrain_assets.clients.guard import IN_UVICORN
from mindxtrain_assets.release.serving.launched import Command, LaunchedTarget, has_gpu

_FINDS_IT = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('sglang'))"


class Sglang(LaunchedTarget):
    def own_command(self) -> Command:
        """Asked for an adapter by its name alone, SGLang answers with the base model."""
        options, adapter, tag = self.options, self.weights.adapter, self.tag
        argv = [
            options.program or sys.executable,
            "-m",
            "sglang.launch_server",
            "--model-path",
            str(self.weights.model),
        ]
        argv += ["--port", str(options.port), "--tp-size", str(self.candidate.recipe.serve.tensor_parallel)]
        argv += ["--mem-fraction-static", "0.85", "--context-length", self.length]
        argv += ["--served-model-name", "base" if adapter else tag, *self.engine_flags(word_joiner="-")]
        argv += ["--enable-lora", "--lora-paths", f"{tag}={adapter}"] if adapter else []
        # SGLang would print a key that it is given, so only the guard has it; and the warm-up could then not get in.
        argv += ["--skip-server-warmup"] if self.key_in(options) else []
        argv += [] if has_gpu() else ["--device", "cpu"]
        return Command(argv, f"base:{tag}" if adapter else tag, IN_UVICORN)

    def is_installed(self) -> bool:
        asked = [self.command.argv[0], "-c", _FINDS_IT]
        return super().is_installed() and not subprocess.run(asked, capture_output=True, check=False).returncode


TARGET = Sglang
