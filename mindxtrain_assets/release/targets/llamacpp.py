"""llama.cpp's `llama-server` on the generation's GGUF, behind our front. Flags follow build 9222."""

import shutil
import sys

from mindxtrain_assets.clients.guard import SERVE_KEY
from mindxtrain_assets.clients.http import send
from mindxtrain_assets.release.gguf.signed import exported, gguf_path
from mindxtrain_assets.release.parity import check_tokens
from mindxtrain_assets.release.serving.launched import Command, LaunchedTarget

SLOTS = 8


class LlamaCpp(LaunchedTarget):
    own_options = ("host", "port", "server_args", "gguf_type")
    key_variables = (SERVE_KEY,)
    is_engine, hands_over = False, True

    @property
    def program(self) -> str:
        return self.options.program or "llama-server"

    def own_command(self) -> Command:
        options = self.options
        argv = [sys.executable, "-P", "-m", "mindxtrain_assets.release.server.llamacpp", f"--name={self.tag}"]
        argv += ["--host", options.host, "--port", str(options.port), "--max-model-len", self.length, "--"]
        argv += [self.program, "--model", str(gguf_path(self.candidate, options.gguf_type)), "--ctx-size", self.length]
        argv += ["--parallel", str(SLOTS), "--kv-unified", "--cache-ram", "512"]
        argv += ["--jinja", "--no-prefill-assistant", "--no-webui", "--no-slots", "--offline"]
        return Command(argv, self.tag, {})

    def is_installed(self) -> bool:
        return bool(shutil.which(self.program))

    def prepare_weights(self) -> None:
        exported(self.candidate, self.options.gguf_type, self.log)

    def check_served(self, key: str) -> None:
        url = f"{self.url}/tokenize"
        check_tokens(
            self.candidate, lambda turns: send("POST", url, key, is_direct=True, json={"messages": turns})["tokens"]
        )


TARGET = LlamaCpp
