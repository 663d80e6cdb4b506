"""Our own server, on the decoder that evaluation uses. It merges an adapter in memory."""

import sys

from mindxtrain_assets.clients.guard import SERVE_KEY
from mindxtrain_assets.release.serving.launched import Command, LaunchedTarget, has_gpu

_DTYPES = {"half": "float16", "float": "float32"}


class Local(LaunchedTarget):
    key_variables = (SERVE_KEY,)
    is_engine, hands_over = False, True

    def own_command(self) -> Command:
        options, candidate, weights = self.options, self.candidate, self.weights
        is_merged = weights.model not in (candidate.base, candidate.weights)
        folders = (weights.model, weights.model) if is_merged else (candidate.base, candidate.weights)
        argv = [sys.executable, "-P", "-m", "mindxtrain_assets.release.server.local", *map(str, folders)]
        argv += [f"--name={self.tag}", "--host", options.host, "--port", str(options.port)]
        argv += ["--device", "cuda:0" if has_gpu() else "cpu", "--max-model-len", self.length]
        argv += [] if options.dtype == "auto" else ["--dtype", _DTYPES.get(options.dtype, options.dtype)]
        argv += ["--trust-remote-code"] if candidate.recipe.model.trust_remote_code else []
        return Command(argv, self.tag, {"HF_HUB_OFFLINE": "1"})


TARGET = Local
