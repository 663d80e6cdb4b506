"""mindxtrain: from an agent fleet's dreams to a verified model."""

import logging
import os
import sys
from importlib import import_module
from typing import Any

from mindxtrain_assets.core.collector import collect_rarely

__version__ = "2.1.0"

# Local by default. The libraries read these while they are imported, so they are set first.
for _name, _value in {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "QUARK_DISABLE_COMPILE": "1",
    "QUARK_LOG_LEVEL": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    # On a GPU, Transformers would download kernels from the Hub and run them, though no receipt names them.
    "USE_HUB_KERNELS": "0",
    # On some CPUs, importing bitsandbytes would download this code from the Hub and run it.
    "LOCAL_KERNELS": f"kernels-community/quantization-bitsandbytes={os.devnull}",
    "TRL_EXPERIMENTAL_SILENCE": "1",
    "TQDM_DISABLE": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    # oneDNN, which does bfloat16 matmuls on a CPU, keeps about 1 MB for each of the last 1,024 shapes. Packs differ
    # in length, so only the shapes of the current one come again.
    "LRU_CACHE_CAPACITY": "96",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "96",
}.items():
    os.environ.setdefault(_name, _value)

# An idle OpenMP thread would spin 300,000 times. Where another program is busy too, it takes that time from the very
# thread that it waits for. This count would override a policy that the user chose.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")

# A worker that `python -m` starts imports its libraries before any line of its own runs.
if sys.argv[:1] == ["-m"] and any(word.startswith(f"{__name__}.") for word in sys.orig_argv):
    collect_rarely()

# bitsandbytes would warn that it lacks the code which LOCAL_KERNELS withholds, and advise to fetch it.
logging.getLogger("bitsandbytes.backends.cpu.ops").addFilter(lambda record: "gemm_4bit_forward" not in str(record.msg))

_PUBLIC = {
    "run": "generations",
    "open_generation": "generations",
    "list_generations": "generations",
    "Generation": "generations",
    "MindxtrainError": "core.errors",
    "build_defs": "graph.code_location",
    "Answer": "metrics.metric",
    "Metric": "metrics.metric",
    "ModelComponent": "graph.component",
    "Artifact": "provenance.artifacts",
    "Check": "pipeline.stage",
    "Placement": "pipeline.stage",
    "Stage": "pipeline.stage",
    "Stored": "pipeline.stage",
    "Job": "pipeline.job",
    "Outcome": "pipeline.job",
    **{f"{name}Resource": "resources.services" for name in ("Chat", "Hub", "Ipfs", "Mindx", "Serving", "Webhook")},
}


def __getattr__(name: str) -> Any:
    """Imports a public name when it is first used, so that importing the package stays instant."""
    if name == "artifacts":
        return import_module(f"{__name__}.provenance.artifacts")
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    """For completion in a notebook, and for `dg`, which looks here for components."""
    return ["__version__", "artifacts", *_PUBLIC]
