"""Optional libraries, and how to get them."""

from importlib.util import find_spec

from mindxtrain_assets.core.errors import InputError

EXTRAS = {
    "kubernetes": ("dagster_k8s", "dagster_postgres"),
    "bnb": ("bitsandbytes",),
    "chain": ("web3",),
    "research": ("optuna",),
    "redact": ("presidio_analyzer",),
    "tracking": ("mlflow", "tensorboard", "wandb"),
}
SHOWN = "MINDXTRAIN_EXTRAS"
"""Turns on the UI's jobs and checks for personas, governance, research, anchoring and hosts."""


def has(extra: str) -> bool:
    return all(map(find_spec, EXTRAS[extra]))


def require(extra: str, what: str) -> None:
    if not has(extra):
        raise InputError(
            f"{what} needs an extra. In mindxtrain's checkout, run `make install`, or `pip install -e '.[{extra}]'`."
        )
