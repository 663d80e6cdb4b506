"""Transformers' own server, on the merged model."""

import shutil
import sys
from pathlib import Path

from mindxtrain_assets.clients.guard import SERVE_KEY
from mindxtrain_assets.release.serving.launched import Command, LaunchedTarget, has_gpu


class Local(LaunchedTarget):
    key_variables = (SERVE_KEY,)
    is_engine = False

    def own_command(self) -> Command:
        options, dtype = (
            self.options,
            {"auto": "auto" if has_gpu() else "float32", "half": "float16", "float": "float32"},
        )
        argv = [sys.executable, "-P", "-m", "mindxtrain_assets.release.serving.local", self.tag]
        argv += [
            "--host",
            options.host,
            "--port",
            str(options.port),
            "--dtype",
            dtype.get(options.dtype, options.dtype),
        ]
        argv += ["--device", "auto" if has_gpu() else "cpu", "--max-model-len", self.length]
        argv += ["--trust-remote-code"] if self.candidate.recipe.model.trust_remote_code else []
        return Command(argv, self.tag, {"HF_HUB_OFFLINE": "1"})

    def working_folder(self) -> Path:
        """It names a model by its path, so it starts in a folder where the tag is a link to the model."""
        shutil.rmtree(models := self.folder / "models", ignore_errors=True)
        models.mkdir()
        (models / self.tag).symlink_to(self.weights.model)
        return models


TARGET = Local
