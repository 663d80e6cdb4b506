"""What `Forked` processes share."""

import gc
import pkgutil
from importlib import import_module

from mindxtrain_assets.stages import checkpoint, eval_report, gate

# The fork server ignores an ImportError here, so no module is named that could move.
for package in (checkpoint, eval_report, gate):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        import_module(module.name)
import_module("mindxtrain_assets.cli.app")
import_module("mindxtrain_assets.graph.launch")
gc.freeze()
